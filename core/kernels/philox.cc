#include "sluice/core/kernels/philox.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <span>
#include <tuple>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sluice/core/kernels/philox.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "sluice/core/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sluice::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kRounds = 10;
constexpr uint32_t kMultipliers[] = {0xD2511F53, 0xCD9E8D57};
constexpr uint32_t kKeySteps[] = {0x9E3779B9, 0xBB67AE85};
/// Box and Muller's method takes the logarithm of a uniform value, which is kept above this.
constexpr double kLeastUniform = 1e-7;

constexpr hn::ScalableTag<uint64_t> kPairs;
constexpr hn::ScalableTag<uint32_t> kWords;
using Pairs = hn::Vec<hn::ScalableTag<uint64_t>>;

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

  /// Two words as they are, or as numbers in [0, 1): two floats or one double. Random bits become
  /// the fraction of a number in [1, 2).
  template <class T>
  static HWY_INLINE Pairs join(Pairs first, Pairs second) {
    if constexpr (std::is_same_v<T, double>) std::swap(first, second);
    const auto words =
        hn::OddEven(hn::BitCast(kWords, hn::ShiftLeft<32>(second)), hn::BitCast(kWords, first));
    if constexpr (std::is_integral_v<T>) {
      return hn::BitCast(kPairs, words);
    } else {
      const hn::ScalableTag<T> d;
      const auto one = hn::Set(d, 1);
      const auto fraction = hn::AndNot(hn::Set(d, -simd::kInfinity), hn::BitCast(d, words));
      return hn::BitCast(kPairs, hn::Or(one, fraction) - one);
    }
  }

  template <class T>
  HWY_INLINE void store(T* out) const {
    HWY_ALIGN uint64_t bits[2 * hn::MaxLanes(kPairs)];
    hn::StoreInterleaved2(join<T>(a, b), join<T>(c, d), kPairs, bits);
    std::memcpy(out, bits, sizeof(bits));
  }

  Pairs a, b, c, d;
};

constexpr int64_t kBlocksPerVector = hn::MaxLanes(kPairs);
/// Four vectors of blocks are in flight, because each round waits for the one before.
template <class T>
constexpr int64_t kBatch = 4 * kBlocksPerVector * kValuesPerBlock<T>;

template <class T>
HWY_INLINE void uniform_batch(const Philox& start, T* out, int spacing = 0) {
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
  w.store(out);
  x.store(out + kBatch<T> / 4);
  y.store(out + kBatch<T> / 2);
  z.store(out + kBatch<T> * 3 / 4);
}

/// The sine of an angle between -π/2 and π/2.
template <class V>
HWY_INLINE V sine(V x) {
  return x * simd::series<lanes::sin_coefficient, simd::kIsSingle<V> ? 7 : 11>(x * x);
}

/// Turns each pair of uniform values into a pair of normal ones.
template <class T>
HWY_INLINE void box_muller_batch(T* values) {
  const hn::ScalableTag<T> d;
  using Floats = hn::Vec<decltype(d)>;
  const auto constant = simd::splat<Floats>;
  for (int64_t i = 0; i < kBatch<T>; i += 2 * hn::MaxLanes(d)) {
    Floats u, turns;
    hn::LoadInterleaved2(d, values + i, u, turns);
    const Floats radius = hn::Sqrt(constant(-2) * simd::log(hn::Max(u, constant(kLeastUniform))));
    // Reflections, which are exact, bring both angles within a quarter turn of zero.
    const Floats from_half = constant(0.5) - turns;
    const Floats for_cosine = hn::Abs(from_half) - constant(0.25);
    const Floats for_sine = hn::CopySign(constant(0.25) - hn::Abs(for_cosine), from_half);
    const Floats full_turn = constant(2 * std::numbers::pi);
    hn::StoreInterleaved2(radius * sine(for_sine * full_turn),
                          radius * sine(for_cosine * full_turn), d, values + i);
  }
}

template <class T, bool kNormal>
void draw_values(const Philox& start, int64_t first, int64_t last, T* out) {
  HWY_ALIGN T spare[kBatch<T>];
  for (int64_t i = first; i < last; i += kBatch<T>) {
    T* batch = last - i >= kBatch<T> ? out + i : spare;
    uniform_batch(start.after(i / kValuesPerBlock<T>), batch);
    if constexpr (kNormal) box_muller_batch(batch);
    if (batch == spare) std::copy_n(spare, last - i, out + i);
  }
}

/// Each block's worth of values are the first that pass in their own stretch of the stream.
template <class T>
void draw_truncated(const Philox& start, int64_t first, int64_t last, T* out) {
  constexpr int kGroup = kValuesPerBlock<T>;
  constexpr uint64_t kStretch = kGroup * kBlocksPerValue / 4;
  for (int64_t i = first; i < last; i += kBatch<T>) {
    const int64_t count = std::min(kBatch<T>, last - i);
    HWY_ALIGN T candidates[kBatch<T>];
    T passed[kBatch<T> / kGroup][2 * kGroup];
    int found[kBatch<T> / kGroup] = {};
    // Two blocks are almost always enough.
    for (int block = 0, wanting = 1; wanting > 0; ++block) {
      uniform_batch(start.after(i / kGroup * kStretch + block), candidates,
                    std::countr_zero(kStretch));
      box_muller_batch(candidates);
      wanting = 0;
      for (int64_t group = 0; kGroup * group < count; ++group) {
        int n = found[group];
        if (n >= kGroup) continue;
        for (const T value : std::span(candidates + kGroup * group, kGroup)) {
          passed[group][n] = value;
          n += std::abs(value) < 2;
        }
        found[group] = n;
        wanting += n < kGroup;
      }
    }
    for (int64_t j = 0; j < count; ++j) out[i + j] = passed[j / kGroup][j % kGroup];
  }
}

template <class T>
constexpr Draws<T> kFloatDraws{draw_values<T, false>, draw_values<T, true>, draw_truncated<T>};
constexpr std::tuple kDraws{kFloatDraws<float>, kFloatDraws<double>};

const auto* all_draws() { return &kDraws; }

void draw_words(const Philox& start, std::span<uint32_t> words) {
  draw_values<uint32_t, false>(start, 0, std::ssize(words), words.data());
}

}  // namespace
}  // namespace sluice::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sluice::kernels {

HWY_EXPORT(all_draws);
HWY_EXPORT(draw_words);

void PhiloxReader::refill() {
  HWY_DYNAMIC_DISPATCH(draw_words)(next_, words_);
  next_ = next_.after(words_.size() / kValuesPerBlock<uint32_t>);
  used_ = 0;
}

template <class T>
const Draws<T>& draws() {
  return std::get<Draws<T>>(*HWY_DYNAMIC_DISPATCH(all_draws)());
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

template const Draws<float>& draws();
template const Draws<double>& draws();
template void draw_integers(const Philox&, int64_t, int64_t, int32_t, int32_t, int32_t*);
template void draw_integers(const Philox&, int64_t, int64_t, int64_t, int64_t, int64_t*);

}  // namespace sluice::kernels
#endif
