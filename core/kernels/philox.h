#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

// Philox 4x32-10, the counter-based generator of Salmon et al. (2011), with the ways in which
// TensorFlow turns its bits into numbers. Any part of a stream can be computed on its own.
namespace sluice::kernels {

/// A place in a stream of blocks, each of four 32-bit words.
struct Philox {
  /// The stream from `blocks` further on.
  Philox after(uint64_t blocks) const { return {key, stream, position + blocks}; }

  uint64_t key;
  uint64_t stream;
  uint64_t position;
};

/// Reads a stream word by word.
class PhiloxReader {
 public:
  explicit PhiloxReader(const Philox& start) : next_(start) {}

  uint32_t word() {
    if (used_ == words_.size()) refill();
    return words_[used_++];
  }

  /// In [0, 1): the bits of two words become the fraction of a number in [1, 2).
  double uniform() {
    const uint64_t high = 0x3FF00000 | (word() & 0xFFFFF);
    return std::bit_cast<double>(high << 32 | word()) - 1;
  }

 private:
  void refill();

  Philox next_;
  std::array<uint32_t, 128> words_{};
  size_t used_ = words_.size();
};

/// How many values of `T` one block gives.
template <class T>
inline constexpr int64_t kValuesPerBlock = 16 / sizeof(T);

/// The blocks that are set aside for each value of a draw, whether it needs them or not.
inline constexpr int64_t kBlocksPerValue = 256;

/// Writes values [first, last) of the draw that starts at `start`, to those places of `out`.
/// `first` is a multiple of 4.
template <class T>
using Draw = void (*)(const Philox& start, int64_t first, int64_t last, T* out);

template <class T>
struct Draws {
  /// In [0, 1).
  Draw<T> uniform;
  Draw<T> normal;
  /// Standard normal values between -2 and 2.
  Draw<T> truncated_normal;
};

/// Those of the instruction set in use, for float or double.
template <class T>
const Draws<T>& draws();

/// A `Draw` in [low, high).
template <class T>
void draw_integers(const Philox& start, int64_t first, int64_t last, T low, T high, T* out);

}  // namespace sluice::kernels
