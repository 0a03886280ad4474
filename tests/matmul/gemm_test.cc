#include "sluice/core/kernels/gemm.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/testing.h"

namespace {

using tf::kernels::Activation;
using tf::kernels::Gemm;
using tf::kernels::MatrixView;
using namespace tf::testing;

/// Which epilogue a case has, as bits.
enum Extras { kAddend = 1, kAccumulate = 2, kBias = 4, kGate = 8 };

struct Case {
  int64_t m;
  int64_t n;
  int64_t k;
  bool transpose_a = false;
  bool transpose_b = false;
  /// The share of `a` that isn't zero.
  double density = 1;
  int extras = 0;
  Activation::Kind activation = Activation::kNone;
  /// Elements between the end of one stored row and the start of the next.
  int64_t gap = 0;
  int threads = 1;
};

/// Exactly as long as its last row, so that a sanitizer sees any access past that.
template <class T>
std::vector<T> random_matrix(int64_t rows, int64_t columns, int64_t gap, uint32_t seed,
                             double density = 1) {
  std::vector<T> values(std::max<int64_t>(rows * (columns + gap) - gap, 0));
  T* data = values.data();
  for (size_t i = 0, size = values.size(); i < size; ++i) {
    seed = seed * 1664525 + 1013904223;
    // Small multiples of a quarter add up exactly, in any order.
    const T value = static_cast<T>(static_cast<int>(seed >> 28) - 7.5) / 2;
    data[i] = (seed >> 12 & 1023) < density * 1024 ? value : 0;
  }
  return values;
}

double activate(double x, Activation activation) {
  switch (activation.kind) {
    case Activation::kRelu:
      return std::max(x, 0.0);
    case Activation::kRelu6:
      return std::clamp(x, 0.0, 6.0);
    case Activation::kLeakyRelu:
      return x < 0 ? x * activation.slope : x;
    default:
      return x;
  }
}

template <class T>
void reference(const Gemm<T>& g) {
  for (int64_t i = 0; i < g.m; ++i) {
    for (int64_t j = 0; j < g.n; ++j) {
      const int64_t at = i * g.c_stride + j;
      const T* a = g.a.at(i, 0);
      const T* b = g.b.at(0, j);
      double sum = 0;
      for (int64_t k = 0; k < g.k; ++k) sum += a[k * g.a.column_stride] * b[k * g.b.row_stride];
      if (g.epilogue.addend) sum += g.epilogue.addend[at];
      if (g.epilogue.bias) sum += g.epilogue.bias[j];
      const bool is_open = !g.epilogue.gate || g.epilogue.gate[at] > 0;
      g.c[at] = is_open ? static_cast<T>(activate(sum, g.epilogue.activation)) : 0;
    }
  }
}

template <class T>
struct Operand {
  Operand(int64_t rows, int64_t columns, bool transposed, int64_t gap, int seed, double density) {
    if (transposed) std::swap(rows, columns);
    values = random_matrix<T>(rows, columns, gap, seed, density);
    values.reserve(1);  // An empty matrix needs an address too, since offsets are added to it.
    view = {values.data(), columns + gap};
    if (transposed) view = view.transposed();
  }

  std::vector<T> values;
  MatrixView<T> view;
};

/// Compares the gaps too, which must keep what they held.
template <class T>
void check(const Case& c) {
  CAPTURE(sizeof(T), c.m, c.n, c.k, c.transpose_a, c.transpose_b, c.density, c.extras, c.activation,
          c.gap, c.threads);
  const Operand<T> a(c.m, c.k, c.transpose_a, c.gap, 1, c.density);
  const Operand<T> b(c.k, c.n, c.transpose_b, c.gap, 2, 1);
  const std::vector<T> addend = random_matrix<T>(c.m, c.n, c.gap, 3);
  const std::vector<T> bias = random_matrix<T>(1, c.n, 0, 4);
  const std::vector<T> gate = random_matrix<T>(c.m, c.n, c.gap, 5, 0.8);
  const std::vector<T> before = random_matrix<T>(c.m, c.n, c.gap, 6);
  const auto product_into = [&](std::vector<T>& result) {
    Gemm<T> g{c.m, c.n, c.k, a.view, b.view, result.data(), c.n + c.gap};
    if (c.extras & kAddend) g.epilogue.addend = addend.data();
    if (c.extras & kAccumulate) g.epilogue.addend = g.c;
    if (c.extras & kBias) g.epilogue.bias = bias.data();
    if (c.extras & kGate) g.epilogue.gate = gate.data();
    g.epilogue.activation = {c.activation, 0.5};
    return g;
  };
  std::vector<T> expected = before;
  reference(product_into(expected));
  tf::Workers workers(c.threads);
  on_each_instruction_set([&] {
    std::vector<T> actual = before;
    tf::kernels::gemm(product_into(actual), workers);
    const auto first_wrong = std::ranges::mismatch(actual, expected).in1 - actual.begin();
    CHECK(first_wrong == std::ssize(actual));
  });
}

/// Checks each pair of transposes, and walks through the epilogues and gaps as it is called.
class Sweep {
 public:
  template <class T = float>
  void over(Case c) {
    for (int transposes = 0; transposes < 4; ++transposes, ++count_) {
      c.transpose_a = (transposes & 1) != 0;
      c.transpose_b = (transposes & 2) != 0;
      c.extras = count_ % 17 & 15;
      c.activation = static_cast<Activation::Kind>(count_ % 5 % 4);
      if (c.gap < 4) c.gap = count_ % 3;
      check<T>(c);
    }
  }

 private:
  int count_ = 0;
};

TEST_CASE("Tiles cover every count of rows and columns") {
  Sweep sweep;
  for (int64_t m = 0; m <= 17; ++m) {
    for (const int64_t n : {0, 1, 3, 4, 7, 8, 13, 16, 17, 24, 32, 33, 48, 61, 64, 65, 80}) {
      sweep.over({m, n, (m + n) % 7});
      sweep.over<double>({m, n, (m + n) % 7});
    }
  }
}

TEST_CASE("Blocks, prefetching and copies of operands give the same product") {
  Sweep sweep;
  for (const Case& c : {Case{13, 70, 530}, Case{520, 17, 5}, Case{6, 32, 257},
                        Case{.m = 101, .n = 130, .k = 9, .gap = 1024},
                        Case{.m = 13, .n = 128, .k = 260, .gap = 1024}}) {
    sweep.over(c);
    sweep.over<double>(c);
  }
}

TEST_CASE("Narrow results and few rows") {
  Sweep sweep;
  for (int64_t n = 1; n <= 12; ++n) {
    sweep.over({33 + n, n, 32 * n + n % 3});
    sweep.over({1 + n % 4, n + 4, 37 + n});
    sweep.over<double>({17 + n, n, 16 * n + n % 3});
    sweep.over<double>({1 + n % 4, n + 4, 37 + n});
  }
  for (const Case& c : {Case{261, 2, 70}, Case{18, 3, 1030}, Case{2, 10, 2100}, Case{1, 37, 100},
                        Case{7, 35, 230}, Case{2, 530, 500}}) {
    sweep.over(c);
    sweep.over<double>(c);
  }
}

TEST_CASE("Skipping zeros changes no result") {
  Sweep sweep;
  for (int64_t n = 16; n <= 272; n += 8) {
    sweep.over({.m = 1, .n = n + n % 3, .k = 70, .density = 0.5});
    sweep.over({.m = 40 + n % 11, .n = n, .k = 32 + n / 4, .density = 0.1});
  }
  for (const double density : {0.0, 0.02, 0.4, 1.0}) {
    for (const Case& c : {Case{1, 300, 130}, Case{3, 64, 64}, Case{270, 64, 33}}) {
      sweep.over({.m = c.m, .n = c.n, .k = c.k, .density = density});
    }
  }
  check<float>({.m = 24, .n = 1024, .k = 512, .density = 0.25});
}

TEST_CASE("Threads share rows or columns") {
  Sweep sweep;
  sweep.over({.m = 150, .n = 100, .k = 101, .threads = 3});
  sweep.over({.m = 1, .n = 700, .k = 600, .threads = 3});
  const tf::kernels::GemmShares small(10, 10, 10, 8);
  CHECK(small.count() == 1);
  const tf::kernels::GemmShares large(1000, 1000, 1000, 8);
  CHECK(large.count() == 8);
}

TEST_CASE("A NaN in a sparse input survives the product and its activation") {
  const auto kind = GENERATE(Activation::kRelu, Activation::kRelu6, Activation::kLeakyRelu);
  constexpr int64_t kSize = 64;
  std::vector<float> a(kSize * kSize);
  a[0] = std::numeric_limits<float>::quiet_NaN();
  const std::vector<float> b(kSize * kSize, 1);
  on_each_instruction_set([&] {
    for (const MatrixView<float> view :
         {MatrixView{a.data(), kSize}, MatrixView{a.data(), 1, kSize}}) {
      std::vector<float> c(kSize * kSize);
      tf::kernels::gemm<float>(
          {kSize, kSize, kSize, view, {b.data(), kSize}, c.data(), kSize, {.activation = {kind}}});
      CHECK(std::ranges::count_if(c, [](float x) { return std::isnan(x); }) == kSize);
    }
  });
}

TEST_CASE("Long sums stay accurate") {
  constexpr int64_t kDepth = 200'000;
  const int64_t size = GENERATE(1, 10, 17);
  const std::vector<float> tenths(kDepth * size, 0.1F);
  const std::vector<float> ones(kDepth * size, 1);
  std::vector<float> c(size * size);
  tf::kernels::gemm<float>(
      {size, size, kDepth, {tenths.data(), 1, size}, {ones.data(), size}, c.data(), size});
  // One running sum would be off by 30.
  CHECK(std::abs(c.back() - 0.1 * kDepth) < 0.5);
}

}  // namespace
