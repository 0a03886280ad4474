// The direct method, in which a vector holds output channels.

#include <tuple>

#include "sluice/core/kernels/convolution_method.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/convolution_direct.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/convolution_gradient_tiles-inl.h"
#include "sluice/core/kernels/convolution_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {

template <class T>
void add_range(const T* from, Range range, T* to) {
  for_each_vector<T>(range, [&](int64_t at, auto lanes) HWY_ATTR {
    lanes.store(hn::Add(lanes.load(from + at), lanes.load(to + at)), to + at);
  });
}

template <class T>
constexpr DirectKernels<T> kDirect{
    .unit = {kTileLanes<T>, kPanelVectors<T>},
    .convolution = make_method<TiledConvolution<T, false>, MethodPointer<T>>,
    .filter_gradient = make_method<TiledFilterGradient<T, false>, GradientMethodPointer<T>>,
    .add = add_range<T>,
};

const auto* all_direct_kernels() {
  static constexpr std::tuple kAll{kDirect<float>, kDirect<double>};
  return &kAll;
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(all_direct_kernels);

template <class T>
const DirectKernels<T>& direct_kernels() {
  return std::get<DirectKernels<T>>(*HWY_DYNAMIC_DISPATCH(all_direct_kernels)());
}

template const DirectKernels<float>& direct_kernels();
template const DirectKernels<double>& direct_kernels();

}  // namespace sluice::kernels
#endif
