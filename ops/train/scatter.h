#pragma once

#include <string>

#include "sluice/graph/input.h"

// Changes to some rows of a variable. `updates` has one row for each element of `indices`, or is a
// scalar. Rows that repeat are applied in order. Each function gives the variable's new value.
namespace sluice {

/// `ref[indices] = updates`
Tensor scatter_update(const Tensor& ref, const Input& indices, const Input& updates,
                      const std::string& name = {});
/// `ref[indices] += updates`
Tensor scatter_add(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name = {});
/// `ref[indices] -= updates`
Tensor scatter_sub(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name = {});
/// `ref[indices] *= updates`
Tensor scatter_mul(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name = {});
/// `ref[indices] /= updates`
Tensor scatter_div(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name = {});
/// `ref[indices] = minimum(ref[indices], updates)`
Tensor scatter_min(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name = {});
/// `ref[indices] = maximum(ref[indices], updates)`
Tensor scatter_max(const Tensor& ref, const Input& indices, const Input& updates,
                   const std::string& name = {});

}  // namespace sluice
