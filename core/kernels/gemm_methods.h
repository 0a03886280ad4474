#pragma once

#include "sluice/core/kernels/gemm.h"

// The methods that `gemm` picks from. Each runs on the calling thread, for `m` and `n` above zero.
// Those that return `bool` decline, having done nothing, where they would be slower than tiles.
namespace sluice::kernels {

/// Register tiles over panels of `b`. Takes any product.
void gemm_by_tiles(const Gemm<float>& product);
void gemm_by_tiles(const Gemm<double>& product);

/// Takes no epilogue.
void gemm_of_integers(const Gemm<int32_t>& product);
void gemm_of_integers(const Gemm<int64_t>& product);

/// For a result too narrow to fill a vector, or a few rows against a transposed `b`.
bool gemm_if_narrow(const Gemm<float>& product);
bool gemm_if_narrow(const Gemm<double>& product);

/// For an `a` with many exact zeros, or with a single row.
bool gemm_if_sparse(const Gemm<float>& product);

}  // namespace sluice::kernels
