#pragma once

#include <array>
#include <cstdint>

// Philox 4x32-10, the counter-based generator of Salmon et al. (2011), with the ways in which
// TensorFlow turns its bits into numbers. Any part of a stream can be computed on its own.
namespace sluice::kernels {

/// A place in a stream of blocks, each of four 32-bit words.
struct Philox {
  /// The stream from `blocks` further on.
  Philox after(uint64_t blocks) const { return {key, stream, position + blocks}; }
  std::array<uint32_t, 4> block() const;

  uint64_t key;
  uint64_t stream;
  uint64_t position;
};

/// Reads a stream word by word.
class PhiloxReader {
 public:
  explicit PhiloxReader(const Philox& start) : next_(start) {}

  uint32_t word();
  /// In [0, 1), from one word or two.
  template <class T>
  T uniform();

 private:
  Philox next_;
  std::array<uint32_t, 4> words_{};
  int used_ = 4;
};

/// How many values of `T` one block gives.
template <class T>
inline constexpr int64_t kValuesPerBlock = 16 / sizeof(T);

/// The blocks that are set aside for each value of a draw, whether it needs them or not.
inline constexpr int64_t kBlocksPerValue = 256;

// Each of these writes values [first, last) of the draw that starts at `start`, to those places of
// `out`. `first` is a multiple of 4.

/// In [0, 1).
template <class T>
void draw_uniform(const Philox& start, int64_t first, int64_t last, T* out);
/// In [low, high).
template <class T>
void draw_integers(const Philox& start, int64_t first, int64_t last, T low, T high, T* out);
template <class T>
void draw_normal(const Philox& start, int64_t first, int64_t last, T* out);
/// Standard normal values between -2 and 2.
template <class T>
void draw_truncated_normal(const Philox& start, int64_t first, int64_t last, T* out);

}  // namespace sluice::kernels
