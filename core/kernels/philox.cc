#include "sluice/core/kernels/philox.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <span>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/philox.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/simd_math-inl.h"

#ifndef SLUICE_CORE_KERNELS_PHILOX_CONSTANTS_
#define SLUICE_CORE_KERNELS_PHILOX_CONSTANTS_
namespace sluice::kernels {
namespace {

constexpr int kRounds = 10;
constexpr uint32_t kMultipliers[] = {0xD2511F53, 0xCD9E8D57};
constexpr uint32_t kKeySteps[] = {0x9E3779B9, 0xBB67AE85};
/// Box and Muller's method takes the logarithm of a uniform value, which is kept above this.
constexpr double kLeastUniform = 1e-7;

}  // namespace
}  // namespace sluice::kernels
#endif

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<uint64_t> kPairs;
constexpr hn::ScalableTag<uint32_t> kWords;
constexpr hn::ScalableTag<float> kFloats;
using Pairs = hn::Vec<hn::ScalableTag<uint64_t>>;
using Floats = hn::Vec<hn::ScalableTag<float>>;

/// A block in each lane. Its words are the low halves, where the multiplier wants them; what
/// gathers in the high halves is never read.
struct Blocks {
  /// The lanes' blocks are `2^spacing` apart.
  HWY_INLINE Blocks(const Philox& start, int spacing)
      : a(hn::ShiftLeftSame(hn::Iota(kPairs, 0), spacing) + hn::Set(kPairs, start.position)),
        b(hn::ShiftRight<32>(a)),
        c(hn::Set(kPairs, start.stream)),
        d(hn::ShiftRight<32>(c)) {}

  HWY_INLINE void round(Pairs low_key, Pairs high_key) {
    const Pairs first = hn::MulEven(hn::BitCast(kWords, a), hn::Set(kWords, kMultipliers[0]));
    const Pairs second = hn::MulEven(hn::BitCast(kWords, c), hn::Set(kWords, kMultipliers[1]));
    a = hn::Xor(hn::ShiftRight<32>(second), hn::Xor(b, low_key));
    c = hn::Xor(hn::ShiftRight<32>(first), hn::Xor(d, high_key));
    b = second;
    d = first;
  }

  /// Two words as the bits of two floats in [0, 1).
  static HWY_INLINE Pairs join(Pairs low, Pairs high) {
    const auto words =
        hn::OddEven(hn::BitCast(kWords, hn::ShiftLeft<32>(high)), hn::BitCast(kWords, low));
    const auto one_to_two =
        hn::OrAnd(hn::Set(kWords, 0x3F800000), words, hn::Set(kWords, 0x7FFFFF));
    return hn::BitCast(kPairs, hn::BitCast(kFloats, one_to_two) - hn::Set(kFloats, 1));
  }

  HWY_INLINE void store_uniform(float* out) const {
    HWY_ALIGN uint64_t bits[2 * hn::MaxLanes(kPairs)];
    hn::StoreInterleaved2(join(a, b), join(c, d), kPairs, bits);
    std::memcpy(out, bits, sizeof(bits));
  }

  Pairs a, b, c, d;
};

constexpr int64_t kBlocksPerVector = hn::MaxLanes(kPairs);
/// Four vectors of blocks are in flight, because each round waits for the one before.
constexpr int64_t kBatch = 4 * kBlocksPerVector * 4;

HWY_INLINE void uniform_batch(const Philox& start, float* out, int spacing = 0) {
  const int64_t step = kBlocksPerVector << spacing;
  Blocks w(start, spacing), x(start.after(step), spacing), y(start.after(2 * step), spacing),
      z(start.after(3 * step), spacing);
  Pairs low_key = hn::Set(kPairs, start.key);
  Pairs high_key = hn::ShiftRight<32>(low_key);
  for (int round = 0; round < kRounds; ++round) {
    w.round(low_key, high_key);
    x.round(low_key, high_key);
    y.round(low_key, high_key);
    z.round(low_key, high_key);
    low_key += hn::Set(kPairs, kKeySteps[0]);
    high_key += hn::Set(kPairs, kKeySteps[1]);
  }
  w.store_uniform(out);
  x.store_uniform(out + kBatch / 4);
  y.store_uniform(out + kBatch / 2);
  z.store_uniform(out + kBatch * 3 / 4);
}

/// The sine of an angle between -π/2 and π/2.
HWY_INLINE Floats sine(Floats x) {
  return x * simd::polynomial(x * x, 1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                              1. / 6227020800);
}

/// Turns each pair of uniform values into a pair of normal ones.
HWY_INLINE void box_muller_batch(float* values) {
  const auto constant = simd::splat<Floats>;
  for (int64_t i = 0; i < kBatch; i += 2 * hn::MaxLanes(kFloats)) {
    Floats u, turns;
    hn::LoadInterleaved2(kFloats, values + i, u, turns);
    const Floats radius = hn::Sqrt(constant(-2) * simd::log(hn::Max(u, constant(kLeastUniform))));
    // Reflections, which are exact, bring both angles within a quarter turn of zero.
    const Floats from_half = constant(0.5) - turns;
    const Floats for_cosine = hn::Abs(from_half) - constant(0.25);
    const Floats for_sine = hn::CopySign(constant(0.25) - hn::Abs(for_cosine), from_half);
    const Floats full_turn = constant(2 * std::numbers::pi);
    hn::StoreInterleaved2(radius * sine(for_sine * full_turn),
                          radius * sine(for_cosine * full_turn), kFloats, values + i);
  }
}

void draw_floats(const Philox& start, int64_t first, int64_t last, bool normal, float* out) {
  HWY_ALIGN float spare[kBatch];
  for (int64_t i = first; i < last; i += kBatch) {
    float* batch = last - i >= kBatch ? out + i : spare;
    uniform_batch(start.after(i / 4), batch);
    if (normal) box_muller_batch(batch);
    if (batch == spare) std::copy_n(spare, last - i, out + i);
  }
}

/// Each four values are the first that pass in their own stretch of the stream.
void draw_truncated_floats(const Philox& start, int64_t first, int64_t last, float* out) {
  constexpr int kSpacing = std::countr_zero(uint64_t{kBlocksPerValue});
  for (int64_t i = first; i < last; i += kBatch) {
    const int64_t count = std::min(kBatch, last - i);
    HWY_ALIGN float candidates[kBatch];
    float passed[kBatch / 4][8];
    int found[kBatch / 4] = {};
    // Two blocks are almost always enough.
    for (int block = 0, wanting = 1; wanting > 0; ++block) {
      uniform_batch(start.after(i / 4 * kBlocksPerValue + block), candidates, kSpacing);
      box_muller_batch(candidates);
      wanting = 0;
      for (int64_t group = 0; 4 * group < count; ++group) {
        int n = found[group];
        if (n >= 4) continue;
        for (const float value : std::span(candidates + 4 * group, 4)) {
          passed[group][n] = value;
          n += std::abs(value) < 2;
        }
        found[group] = n;
        wanting += n < 4;
      }
    }
    for (int64_t j = 0; j < count; ++j) out[i + j] = passed[j / 4][j % 4];
  }
}

}  // namespace
}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(draw_floats);
HWY_EXPORT(draw_truncated_floats);

namespace {

template <class T>
std::array<T, 2> box_muller(PhiloxReader& reader) {
  const T radius = std::sqrt(-2 * std::log(std::max<T>(reader.uniform<T>(), kLeastUniform)));
  const T angle = 2 * std::numbers::pi * reader.uniform<T>();
  return {radius * std::sin(angle), radius * std::cos(angle)};
}

}  // namespace

std::array<uint32_t, 4> Philox::block() const {
  uint32_t a = position, b = position >> 32, c = stream, d = stream >> 32;
  uint32_t low_key = key, high_key = key >> 32;
  for (int round = 0; round < kRounds; ++round) {
    const uint64_t first = uint64_t{a} * kMultipliers[0];
    const uint64_t second = uint64_t{c} * kMultipliers[1];
    a = (second >> 32) ^ b ^ low_key;
    c = (first >> 32) ^ d ^ high_key;
    b = second;
    d = first;
    low_key += kKeySteps[0];
    high_key += kKeySteps[1];
  }
  return {a, b, c, d};
}

uint32_t PhiloxReader::word() {
  if (used_ == 4) {
    words_ = next_.block();
    next_ = next_.after(1);
    used_ = 0;
  }
  return words_[used_++];
}

// Random bits become the fraction of a number in [1, 2).
template <class T>
T PhiloxReader::uniform() {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(0x3F800000 | (word() & 0x7FFFFF)) - 1;
  } else {
    const uint64_t high = 0x3FF00000 | (word() & 0xFFFFF);
    return std::bit_cast<double>(high << 32 | word()) - 1;
  }
}

template <class T>
void draw_uniform(const Philox& start, int64_t first, int64_t last, T* out) {
  if constexpr (std::is_same_v<T, float>) {
    HWY_DYNAMIC_DISPATCH(draw_floats)(start, first, last, false, out);
  } else {
    PhiloxReader reader(start.after(first / kValuesPerBlock<T>));
    std::generate(out + first, out + last, [&] { return reader.uniform<T>(); });
  }
}

template <class T>
void draw_integers(const Philox& start, int64_t first, int64_t last, T low, T high, T* out) {
  using Bits = std::make_unsigned_t<T>;
  const Bits span = static_cast<Bits>(high) - static_cast<Bits>(low);
  PhiloxReader reader(start.after(first / kValuesPerBlock<T>));
  for (int64_t i = first; i < last; ++i) {
    Bits bits = reader.word();
    if constexpr (sizeof(T) == 8) bits |= Bits{reader.word()} << 32;
    out[i] = static_cast<T>(static_cast<Bits>(low) + bits % span);
  }
}

template <class T>
void draw_normal(const Philox& start, int64_t first, int64_t last, T* out) {
  if constexpr (std::is_same_v<T, float>) {
    HWY_DYNAMIC_DISPATCH(draw_floats)(start, first, last, true, out);
  } else {
    PhiloxReader reader(start.after(first / kValuesPerBlock<T>));
    for (int64_t i = first; i < last; i += 2) {
      std::copy_n(box_muller<T>(reader).begin(), std::min<int64_t>(2, last - i), out + i);
    }
  }
}

template <class T>
void draw_truncated_normal(const Philox& start, int64_t first, int64_t last, T* out) {
  if constexpr (std::is_same_v<T, float>) {
    HWY_DYNAMIC_DISPATCH(draw_truncated_floats)(start, first, last, out);
  } else {
    for (int64_t i = first; i < last;) {
      // Each block's worth of values has its own stretch of the stream, however many are rejected.
      PhiloxReader reader(start.after(i * kBlocksPerValue / 4));
      for (const int64_t end = std::min(last, i + kValuesPerBlock<T>); i < end;) {
        for (const T value : box_muller<T>(reader)) {
          if (std::abs(value) < 2 && i < end) out[i++] = value;
        }
      }
    }
  }
}

template float PhiloxReader::uniform<float>();
template double PhiloxReader::uniform<double>();
template void draw_uniform(const Philox&, int64_t, int64_t, float*);
template void draw_uniform(const Philox&, int64_t, int64_t, double*);
template void draw_integers(const Philox&, int64_t, int64_t, int32_t, int32_t, int32_t*);
template void draw_integers(const Philox&, int64_t, int64_t, int64_t, int64_t, int64_t*);
template void draw_normal(const Philox&, int64_t, int64_t, float*);
template void draw_normal(const Philox&, int64_t, int64_t, double*);
template void draw_truncated_normal(const Philox&, int64_t, int64_t, float*);
template void draw_truncated_normal(const Philox&, int64_t, int64_t, double*);

}  // namespace sluice::kernels
#endif
