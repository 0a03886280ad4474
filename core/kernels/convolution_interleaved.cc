// The interleaved method, in which a vector holds the same number of several examples. It keeps
// every lane busy however few the channels are, for the price of transposing images in and out.

#include "sluice/core/kernels/convolution_method.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/convolution_interleaved.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/convolution_gradient_tiles-inl.h"
#include "sluice/core/kernels/convolution_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {

constexpr int kExamples = kTileLanes<float>;

MethodPointer<float> make_interleaved(const ConvolutionShape& shape, const Recipe& recipe) {
  return std::make_shared<TiledConvolution<float, true>>(shape, recipe);
}

GradientMethodPointer<float> make_interleaved_gradient(const ConvolutionShape& shape,
                                                       const Recipe& recipe) {
  return std::make_shared<TiledFilterGradient<float, true>>(shape, recipe);
}

HWY_FLATTEN void rows_to_vectors(const float* rows, int64_t stride, int64_t examples, int64_t size,
                                 float* vectors) {
  for_each_vector<float>({0, size}, [&](int64_t at, auto lanes) HWY_ATTR {
    VectorOf<float> square[kExamples];
    load_transposed(rows + at, stride, examples, lanes, square);
    SLUICE_UNROLL
    for (int i = 0; i < kExamples; ++i) {
      if (i < lanes.count) AllLanes<float>().store(square[i], vectors + (at + i) * kExamples);
    }
  });
}

HWY_FLATTEN void vectors_to_rows(const float* vectors, int64_t stride, int64_t examples,
                                 int64_t size, float* rows) {
  for_each_vector<float>({0, size}, [&](int64_t at, auto lanes) HWY_ATTR {
    VectorOf<float> square[kExamples];
    load_transposed(vectors + at * kExamples, kExamples, lanes.count, AllLanes<float>(), square);
    SLUICE_UNROLL
    for (int i = 0; i < kExamples; ++i) {
      if (i < examples) lanes.store(square[i], rows + i * stride + at);
    }
  });
}

}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(make_interleaved);
HWY_EXPORT(make_interleaved_gradient);
HWY_EXPORT(rows_to_vectors);
HWY_EXPORT(vectors_to_rows);

MethodPointer<float> interleaved_method(const ConvolutionShape& shape, const Recipe& recipe) {
  return HWY_DYNAMIC_DISPATCH(make_interleaved)(shape, recipe);
}

GradientMethodPointer<float> interleaved_gradient_method(const ConvolutionShape& shape,
                                                         const Recipe& recipe) {
  return HWY_DYNAMIC_DISPATCH(make_interleaved_gradient)(shape, recipe);
}

void interleave(const float* rows, int64_t stride, int64_t examples, int64_t size, float* vectors) {
  HWY_DYNAMIC_DISPATCH(rows_to_vectors)(rows, stride, examples, size, vectors);
}

void deinterleave(const float* vectors, int64_t stride, int64_t examples, int64_t size,
                  float* rows) {
  HWY_DYNAMIC_DISPATCH(vectors_to_rows)(vectors, stride, examples, size, rows);
}

}  // namespace sluice::kernels
#endif
