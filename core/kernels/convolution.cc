#include "sluice/core/kernels/convolution.h"

#include <type_traits>
#include <utility>

#include "sluice/core/kernels/convolution_method.h"
#include "sluice/core/kernels/convolution_schedule.h"
#include "sluice/core/kernels/pooling.h"

namespace sluice::kernels {
namespace {

// Elements that are worth a thread of their own, when each is only moved.
constexpr int64_t kElementsPerThread = 16 * 1024;

template <class T>
MethodPointer<T> method_for(const ConvolutionShape& shape, const Recipe& recipe) {
  if constexpr (std::is_same_v<T, float>) {
    if (recipe.method == Recipe::kInterleaved) return interleaved_method(shape, recipe);
    if (recipe.method == Recipe::kWinograd) return winograd_method(shape, recipe);
    if (recipe.method == Recipe::kWinners) return winners_method(shape);
  }
  return direct_kernels<T>().convolution(shape, recipe);
}

template <class T>
GradientMethodPointer<T> gradient_method_for(const ConvolutionShape& shape, const Recipe& recipe) {
  if constexpr (std::is_same_v<T, float>) {
    if (recipe.method == Recipe::kInterleaved) return interleaved_gradient_method(shape, recipe);
    if (recipe.method == Recipe::kWinograd) return winograd_gradient_method(shape, recipe);
    if (recipe.method == Recipe::kWinners) return winners_gradient_method(shape);
  }
  return direct_kernels<T>().filter_gradient(shape, recipe);
}

// Moves a piece's operands into the form that its method reads, and its results back. Unless they
// are interleaved or pooled, they stay where they are.
template <class T>
class Staging {
 public:
  Staging(const ConvolutionSpec& spec, ConvolutionSchedule::PoolSide side, const Recipe& recipe,
          int threads)
      : spec_(spec),
        group_(recipe.group),
        walks_winners_(recipe.method == Recipe::kWinners),
        schedule_(spec, side, recipe, threads) {
    const bool pools = (spec.pool || spec.unpool) && !walks_winners_;
    const auto reserve_if = [&](bool needed, Extent Band::* extent) {
      return reserve(needed ? schedule_.buffer_size(extent) : 0);
    };
    input_ = reserve_if(group_ > 1 || (pools && side == ConvolutionSchedule::kInput), &Band::input);
    output_ =
        reserve_if(group_ > 1 || (pools && side == ConvolutionSchedule::kOutput), &Band::output);
    pooled_ = reserve_if(group_ > 1, &Band::pooled);
    winners_ = reserve_if(group_ > 1, &Band::pooled);
  }

  int64_t scratch_size() const { return part_size_ * schedule_.parts; }

 protected:
  // Adds a buffer to each part's scratch memory, and gives its offset.
  int64_t reserve(int64_t size) {
    return std::exchange(part_size_, part_size_ + round_up<int64_t>(size, kAlignment / sizeof(T)));
  }

  // Reserves what `method` needs for the largest piece.
  template <class Method>
  int64_t reserve_for(const Method& method) {
    int64_t size = 0;
    for (const Band& band : schedule_.bands) {
      size = std::max(size, method.scratch_size({band.regions, band.pool, schedule_.most_images}));
    }
    return reserve(size);
  }

  static PieceShape shape_of(const Assignment& work) {
    return {work.band.regions, work.band.pool, work.images, work.channels};
  }

  template <class Element>
  static Element* locate(Element* tensor, const Assignment& work, const Extent& extent) {
    return tensor + work.first_example * extent.example_size + extent.offset;
  }

  const T* fetch(const T* tensor, const Assignment& work, const Extent& extent, T* buffer) const {
    const T* rows = locate(tensor, work, extent);
    if constexpr (std::is_same_v<T, float>) {
      if (group_ > 1) {
        interleave(rows, extent.example_size, work.examples, extent.size, buffer);
        return buffer;
      }
    }
    return rows;
  }

  const T* winners_for(const T* winners, const Assignment& work) const {
    return walks_winners_ ? locate(winners, work, work.band.pooled) : nullptr;
  }

  const T* fetch_pooled(const T* pooled, const T* winners, const Assignment& work, int64_t channels,
                        T* scratch, T* buffer) const {
    if (walks_winners_) return locate(pooled, work, work.band.pooled);
    pools_.unpool(pool_shape(work, channels),
                  fetch(pooled, work, work.band.pooled, scratch + pooled_),
                  fetch(winners, work, work.band.pooled, scratch + winners_), buffer);
    return buffer;
  }

  // Where to compute a part of `tensor`, which `deliver` then puts in its place.
  T* target(T* tensor, const Assignment& work, const Extent& extent, T* buffer) const {
    return group_ > 1 ? buffer : locate(tensor, work, extent);
  }

  void deliver(const T* computed, const Assignment& work, const Extent& extent, T* tensor) const {
    if constexpr (std::is_same_v<T, float>) {
      if (group_ == 1) return;
      deinterleave(computed, extent.example_size, work.examples, extent.size,
                   locate(tensor, work, extent));
    }
  }

  // To a pool, interleaved examples are just more channels.
  PoolShape pool_shape(const Assignment& work, int64_t channels) const {
    return {work.images, work.band.pool, channels * group_};
  }

  ConvolutionSpec spec_;
  int64_t group_;
  bool walks_winners_;
  ConvolutionSchedule schedule_;
  const PoolKernels<T>& pools_ = pool_kernels<T>();
  int64_t part_size_ = 0;
  // Offsets in a part's scratch memory.
  int64_t input_;
  int64_t output_;
  int64_t pooled_;
  int64_t winners_;
};

template <class T>
class Convolution : public Staging<T> {
 public:
  Convolution(const ConvolutionSpec& spec, const Recipe& recipe, int threads, bool is_packed)
      : Staging<T>(spec, spec.unpool ? ConvolutionSchedule::kInput : ConvolutionSchedule::kOutput,
                   recipe, threads),
        method_(method_for<T>(spec.shape, recipe)),
        method_scratch_(this->reserve_for(*method_)),
        packed_size_(is_packed ? 0 : method_->packed_size()),
        packed_(this->reserve(packed_size_)) {}

  void operator()(const ConvolutionOperands<T>& given, T* scratch, Workers& workers) const {
    workers.run(this->schedule_.parts, [&](int part) {
      T* mine = scratch + part * this->part_size_;
      ConvolutionOperands<T> operands = given;
      // A copy for each thread costs less than passing one between their caches.
      if (packed_size_ > 0) {
        method_->pack(given.filter, this->schedule_.channels_of(part), mine + packed_);
        operands.filter = mine + packed_;
      }
      this->schedule_.for_each(part,
                               [&](const Assignment& work) { convolve(operands, work, mine); });
    });
  }

 private:
  void convolve(const ConvolutionOperands<T>& operands, const Assignment& work, T* scratch) const {
    const ConvolutionSpec& spec = this->spec_;
    T* input_buffer = scratch + this->input_;
    T* output_buffer = scratch + this->output_;
    const T* input = spec.unpool ? this->fetch_pooled(operands.input, operands.input_winners, work,
                                                      spec.shape.in_channels, scratch, input_buffer)
                                 : this->fetch(operands.input, work, work.band.input, input_buffer);
    T* output = spec.pool ? output_buffer
                          : this->target(operands.output, work, work.band.output, output_buffer);
    method_->convolve({this->shape_of(work), input, this->winners_for(operands.input_winners, work),
                       operands.filter, operands.bias, spec.activation, output,
                       scratch + method_scratch_});
    if (spec.pool) {
      pool(output, operands, work, scratch);
    } else {
      this->deliver(output, work, work.band.output, operands.output);
    }
  }

  void pool(const T* convolved, const ConvolutionOperands<T>& operands, const Assignment& work,
            T* scratch) const {
    const Extent& extent = work.band.pooled;
    const PoolShape shape = this->pool_shape(work, this->spec_.shape.out_channels);
    const Range channels{work.channels.begin * this->group_, work.channels.end * this->group_};
    T* pooled = this->target(operands.output, work, extent, scratch + this->pooled_);
    if (operands.output_winners == nullptr) {
      this->pools_.max(shape, channels, convolved, pooled);
    } else {
      T* winners = this->target(operands.output_winners, work, extent, scratch + this->winners_);
      this->pools_.find_winners(shape, channels, convolved, pooled, winners);
      this->deliver(winners, work, extent, operands.output_winners);
    }
    this->deliver(pooled, work, extent, operands.output);
  }

  MethodPointer<T> method_;
  int64_t method_scratch_;
  int64_t packed_size_;
  int64_t packed_;
};

template <class T>
class FilterGradient : public Staging<T> {
 public:
  FilterGradient(const ConvolutionSpec& spec, const Recipe& recipe, int threads)
      : Staging<T>(spec, ConvolutionSchedule::kOutput, recipe, threads),
        method_(gradient_method_for<T>(spec.shape, recipe)) {
    method_scratch_ = this->reserve_for(*method_);
    sums_ = this->reserve(method_->sums_size());
    share_ = this->reserve(has_shares() ? spec.shape.filter_size() : 0);
  }

  void operator()(const FilterGradientOperands<T>& operands, T* scratch, Workers& workers) const {
    workers.run(this->schedule_.parts, [&](int part) {
      T* mine = scratch + part * this->part_size_;
      sum_part(operands, part, mine, has_shares() && part > 0 ? mine + share_ : operands.output);
    });
    if (!has_shares()) return;
    workers.for_ranges(this->spec_.shape.filter_size(), kElementsPerThread, [&](Range range, int) {
      add_shares(scratch + this->part_size_ + share_, this->part_size_, this->schedule_.parts - 1,
                 range, operands.output);
    });
  }

 private:
  // Whether the parts each give a whole gradient, to be added up.
  bool has_shares() const { return this->schedule_.parts > 1 && !this->schedule_.splits_channels; }

  void sum_part(const FilterGradientOperands<T>& operands, int part, T* scratch, T* result) const {
    T* sums = method_->sums_size() > 0 ? scratch + sums_ : result;
    T* gradient_buffer = scratch + this->output_;
    bool is_first = true;
    this->schedule_.for_each(part, [&](const Assignment& work) {
      const T* input = this->fetch(operands.input, work, work.band.input, scratch + this->input_);
      const T* gradient =
          this->spec_.unpool
              ? this->fetch_pooled(operands.gradient, operands.winners, work,
                                   this->spec_.shape.out_channels, scratch, gradient_buffer)
              : this->fetch(operands.gradient, work, work.band.output, gradient_buffer);
      method_->add({this->shape_of(work), input, gradient,
                    this->winners_for(operands.winners, work), sums, std::exchange(is_first, false),
                    scratch + method_scratch_});
    });
    method_->finish(sums, this->schedule_.channels_of(part), result);
  }

  GradientMethodPointer<T> method_;
  int64_t method_scratch_;
  int64_t sums_;
  int64_t share_;
};

}  // namespace

template <class T>
FilterPacking<T> plan_filter_packing(const ConvolutionShape& shape, const Recipe& recipe) {
  const MethodPointer<T> method = method_for<T>(shape, recipe);
  const int64_t size = method->packed_size();
  const int64_t most_parts = ceil_div(shape.out_channels, recipe.panel);
  // Panels are shared out as the convolution shares them, if it does, so they stay in one cache.
  return {size, [=](const T* filter, T* packed, Workers& workers) {
            const int parts =
                std::min<int64_t>(workers.parts_for(size, kElementsPerThread), most_parts);
            workers.run(parts, [&](int part) {
              method->pack(filter, Range::share(shape.out_channels, part, parts, recipe.panel),
                           packed);
            });
          }};
}

template <class T>
Planned<T, ConvolutionOperands<T>> plan_convolution(const ConvolutionSpec& spec,
                                                    const Recipe& recipe, int threads,
                                                    bool is_packed) {
  Convolution<T> convolution(spec, recipe, threads, is_packed);
  return {convolution.scratch_size(), std::move(convolution)};
}

template <class T>
Planned<T, FilterGradientOperands<T>> plan_filter_gradient(const ConvolutionSpec& spec,
                                                           const Recipe& recipe, int threads) {
  FilterGradient<T> gradient(spec, recipe, threads);
  return {gradient.scratch_size(), std::move(gradient)};
}

template <class T>
void add_shares(const T* shares, int64_t stride, int count, Range range, T* sum) {
  for (int share = 0; share < count; ++share) {
    direct_kernels<T>().add(shares + share * stride, range, sum);
  }
}

template void add_shares(const float*, int64_t, int, Range, float*);
template void add_shares(const double*, int64_t, int, Range, double*);
template FilterPacking<float> plan_filter_packing<float>(const ConvolutionShape&, const Recipe&);
template FilterPacking<double> plan_filter_packing<double>(const ConvolutionShape&, const Recipe&);
template Planned<float, ConvolutionOperands<float>> plan_convolution<float>(const ConvolutionSpec&,
                                                                            const Recipe&, int,
                                                                            bool);
template Planned<double, ConvolutionOperands<double>> plan_convolution<double>(
    const ConvolutionSpec&, const Recipe&, int, bool);
template Planned<float, FilterGradientOperands<float>> plan_filter_gradient<float>(
    const ConvolutionSpec&, const Recipe&, int);
template Planned<double, FilterGradientOperands<double>> plan_filter_gradient<double>(
    const ConvolutionSpec&, const Recipe&, int);

}  // namespace sluice::kernels
