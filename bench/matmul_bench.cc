// Matrix products on one core, in GFLOP/s, beside the multiply-add peak of the same instructions.
// `SLUICE_ISA=avx2` picks an instruction set. Skipped zeros count as work done.

#include <benchmark/benchmark.h>

#include <random>

#include "sluice/core/array.h"
#include "sluice/core/cpu.h"
#include "sluice/core/kernels/gemm.h"
#include "sluice/core/kernels/multiply_add_peak.h"

namespace {

using sluice::Array;
using sluice::kernels::MatrixView;

void report_flops(benchmark::State& state, int64_t multiply_adds) {
  state.counters["GFLOP"] = benchmark::Counter(2e-9 * static_cast<double>(multiply_adds),
                                               benchmark::Counter::kIsIterationInvariantRate);
}

void peak(benchmark::State& state) {
  int64_t multiply_adds = 0;
  for ([[maybe_unused]] auto _ : state) multiply_adds = sluice::kernels::spin_multiply_adds(10'000);
  report_flops(state, multiply_adds);
  state.SetLabel(sluice::instruction_set());
}
BENCHMARK(peak)->Unit(benchmark::kMicrosecond);

Array random_values(int64_t count, int64_t percent_nonzero) {
  std::mt19937 random(count);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::bernoulli_distribution is_nonzero(static_cast<double>(percent_nonzero) / 100);
  Array values = Array::empty(sluice::float32, {count});
  for (float& value : values.span<float>()) value = is_nonzero(random) ? uniform(random) : 0;
  return values;
}

MatrixView<float> view(const Array& values, int64_t rows, int64_t columns, bool transposed) {
  const float* data = values.data<float>();
  return transposed ? MatrixView<float>{data, 1, rows} : MatrixView<float>{data, columns, 1};
}

void product(benchmark::State& state) {
  const int64_t m = state.range(0);
  const int64_t n = state.range(1);
  const int64_t k = state.range(2);
  const Array a = random_values(m * k, state.range(5));
  const Array b = random_values(k * n, 100);
  Array c = Array::empty(sluice::float32, {m, n});
  const sluice::kernels::Gemm<float> gemm{m,
                                          n,
                                          k,
                                          view(a, m, k, state.range(3) != 0),
                                          view(b, k, n, state.range(4) != 0),
                                          c.data<float>(),
                                          n};
  for ([[maybe_unused]] auto _ : state) sluice::kernels::gemm(gemm);
  report_flops(state, m * n * k);
}
BENCHMARK(product)
    ->Unit(benchmark::kMicrosecond)
    ->ArgNames({"m", "n", "k", "ta", "tb", "nonzero%"})
    // Large, and awkward.
    ->ArgsProduct({{1024}, {1024}, {1024}, {0, 1}, {0, 1}, {100}})
    ->Args({500, 500, 500, 0, 0, 100})
    ->Args({37, 101, 53, 0, 0, 100})
    // A dense layer and its two gradients, on dense inputs and on sparse ones.
    ->ArgsProduct({{64}, {256}, {784}, {0}, {0}, {100, 20}})
    ->ArgsProduct({{784}, {256}, {64}, {1}, {0}, {100, 20}})
    ->ArgsProduct({{64}, {784}, {256}, {0}, {1}, {100, 20}})
    // Narrow results.
    ->Args({100, 10, 784, 0, 0, 100})
    ->Args({784, 10, 100, 1, 0, 100})
    // Few rows against weights that stream from the last cache.
    ->ArgsProduct({{1, 8, 50}, {1024}, {3136}, {0}, {0}, {100}});

}  // namespace

BENCHMARK_MAIN();
