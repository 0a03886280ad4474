#pragma once

#include <memory>

#include "sluice/core/kernels/convolution.h"

// What lies between the methods of convolution and the code that cuts up their work.
namespace sluice::kernels {

/// The vectors of the instruction set in use.
struct VectorUnit {
  int64_t lanes = 0;
  /// In the widest tile.
  int64_t tile_vectors = 0;
};

/// A convolution that is small enough for the cache: a few images, or a band of one's rows.
/// To the interleaved method, an image is a group of examples and each number is a vector.
struct PieceShape {
  const Regions& regions;
  /// The spec's `unpool`, for the method that walks winners. The others get gradients unpooled.
  const Window& pool;
  int64_t images = 0;
  /// The output channels to compute, which start a panel.
  Range channels{};
};

template <class T>
struct ConvolutionPiece : PieceShape {
  const T* input = nullptr;
  const T* winners = nullptr;
  const T* filter = nullptr;
  const T* bias = nullptr;
  Activation activation{};
  T* output = nullptr;
  T* scratch = nullptr;
};

template <class T>
class ConvolutionMethod {
 public:
  virtual ~ConvolutionMethod() = default;

  /// Zero if the filter serves as it is.
  virtual int64_t packed_size() const = 0;
  virtual void pack(const T* filter, Range channels, T* packed) const = 0;
  virtual int64_t scratch_size(const PieceShape& /*piece*/) const { return 0; }
  virtual void convolve(const ConvolutionPiece<T>& piece) const = 0;
};

template <class T>
struct GradientPiece : PieceShape {
  const T* input = nullptr;
  const T* gradient = nullptr;
  const T* winners = nullptr;
  /// The sums so far, in the method's own layout. The first piece finds them uninitialised.
  T* sums = nullptr;
  bool is_first = false;
  T* scratch = nullptr;
};

template <class T>
class FilterGradientMethod {
 public:
  virtual ~FilterGradientMethod() = default;

  /// Zero if the sums are the gradient itself, which then needs no finishing.
  virtual int64_t sums_size() const { return 0; }
  virtual void finish(const T* /*sums*/, Range /*channels*/, T* /*gradient*/) const {}
  virtual int64_t scratch_size(const PieceShape& piece) const = 0;
  virtual void add(const GradientPiece<T>& piece) const = 0;
};

template <class T>
using MethodPointer = std::shared_ptr<const ConvolutionMethod<T>>;
template <class T>
using GradientMethodPointer = std::shared_ptr<const FilterGradientMethod<T>>;

template <class Method, class Pointer>
Pointer make_method(const ConvolutionShape& shape, const Recipe& recipe) {
  return std::make_shared<Method>(shape, recipe);
}

/// The direct method, which alone serves doubles too.
template <class T>
struct DirectKernels {
  VectorUnit unit;
  MethodPointer<T> (*convolution)(const ConvolutionShape&, const Recipe&);
  GradientMethodPointer<T> (*filter_gradient)(const ConvolutionShape&, const Recipe&);
  void (*add)(const T* from, Range range, T* to);
};
template <class T>
const DirectKernels<T>& direct_kernels();

MethodPointer<float> interleaved_method(const ConvolutionShape& shape, const Recipe& recipe);
GradientMethodPointer<float> interleaved_gradient_method(const ConvolutionShape& shape,
                                                         const Recipe& recipe);
/// Turns `examples` rows of `size` numbers, `stride` apart, into `size` vectors, and back.
/// Lanes without an example are zero.
void interleave(const float* rows, int64_t stride, int64_t examples, int64_t size, float* vectors);
void deinterleave(const float* vectors, int64_t stride, int64_t examples, int64_t size,
                  float* rows);

/// A Winograd tile, for a filter that is either square or a single column.
struct WinogradForm {
  /// The outputs down a tile.
  constexpr int side() const { return points - taps + 1; }
  /// What `down` of anything is across the tile.
  constexpr int across(int down) const { return is_square ? down : 1; }
  constexpr int area(int down) const { return down * across(down); }
  bool fits(const Window& window) const {
    return window.rows.size == taps && window.columns.size == across(taps);
  }

  int points;
  int taps;
  bool is_square;
};
/// Squares of eight points lose half a digit more than six, so they serve only where six gain
/// little.
inline constexpr WinogradForm kWinogradForms[] = {
    {4, 2, true},  {6, 2, true},  {4, 3, true}, {6, 3, true},  {6, 4, true},
    {6, 5, true},  {8, 5, true},  {8, 7, true}, {8, 2, false}, {8, 3, false},
    {8, 4, false}, {8, 5, false}, {8, 7, false}};

MethodPointer<float> winograd_method(const ConvolutionShape& shape, const Recipe& recipe);
GradientMethodPointer<float> winograd_gradient_method(const ConvolutionShape& shape,
                                                      const Recipe& recipe);

MethodPointer<float> winners_method(const ConvolutionShape& shape);
GradientMethodPointer<float> winners_gradient_method(const ConvolutionShape& shape);

}  // namespace sluice::kernels
