#pragma once

#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "sluice/graph/input.h"

// Branches, loops and tensor arrays. All of them nest and are differentiable.
namespace sluice {

struct TensorArrayOptions {
  Input size = 0;
  /// Lets a write past the end grow the array.
  bool dynamic_size = false;
  /// Whether all elements have one shape, which then also sizes those that were never written.
  bool infer_shape = true;
  Shape element_shape = Shape::unknown();
  std::string name{};
};

/// A list of tensors, each written once, that a loop can fill or go through. Writing gives a new
/// `TensorArray`, and only reads from that one see the write.
class TensorArray {
 public:
  explicit TensorArray(DType dtype, const TensorArrayOptions& options = {}, CallSite = {});

  [[nodiscard]] TensorArray write(const Input& index, const Input& value) const;
  /// Writes the rows of `value` to `indices`.
  [[nodiscard]] TensorArray scatter(const Input& indices, const Input& value) const;
  /// Writes row `i` of `value` to element `i`.
  [[nodiscard]] TensorArray unstack(const Input& value) const;

  Tensor read(const Input& index) const;
  Tensor gather(const Input& indices) const;
  /// All elements, along a new first axis.
  Tensor stack(CallSite = {}) const;
  Tensor size(CallSite = {}) const;

  DType dtype() const { return dtype_; }
  /// The scalar that orders reads after writes, and that carries the array through a loop.
  const Tensor& flow() const { return flow_; }
  TensorArray with_flow(const Tensor& flow) const;

 private:
  TensorArray written(const Tensor& flow, const Shape& element_shape) const;

  DType dtype_;
  Tensor handle_;
  Tensor flow_;
  /// What is known of every element's shape. Copies share it, so that it is known after a loop.
  std::shared_ptr<Shape> element_shape_;
  bool infers_shape_;
  int64_t fixed_size_ = None;
};

using Tensors = std::vector<Tensor>;

/// The general form of `cond`: both branches give the same number of tensors, of the same dtypes.
Tensors cond_list(const Input& pred, const std::function<Tensors()>& true_fn,
                  const std::function<Tensors()>& false_fn, const std::string& name = {});

/// A tensor that exists once `operation` has run, for a branch that only has effects.
Tensor after(const Operation& operation);

/// Runs only the ops that the chosen function builds. Each gives a tensor (or anything that becomes
/// one), a vector of tensors, or an operation.
template <class TrueFn, class FalseFn>
auto cond(const Input& pred, const TrueFn& true_fn, const FalseFn& false_fn,
          const std::string& name = {}) {
  using Result = std::invoke_result_t<TrueFn>;
  if constexpr (std::is_same_v<Result, Tensors>) {
    return cond_list(pred, true_fn, false_fn, name);
  } else if constexpr (std::is_same_v<Result, Operation>) {
    return cond_list(
               pred, [&] { return Tensors{after(true_fn())}; },
               [&] { return Tensors{after(false_fn())}; }, name)[0]
        .op();
  } else {
    return cond_list(
        pred, [&] { return Tensors{convert_to_tensor(true_fn())}; },
        [&] { return Tensors{convert_to_tensor(false_fn())}; }, name)[0];
  }
}

struct WhileOptions {
  /// For each variable, the shape that it has in every iteration; by default, its first value's.
  std::vector<Shape> shape_invariants{};
  Input maximum_iterations{};
  std::string name{};
};

/// Replaces `loop_vars` with `body(loop_vars)` while `cond(loop_vars)` holds, and gives the last.
Tensors while_loop(const std::function<Tensor(const Tensors&)>& cond,
                   const std::function<Tensors(const Tensors&)>& body,
                   const std::vector<Input>& loop_vars, const WhileOptions& options = {});

namespace loop_state {

// How a value of a tuple travels through a loop, and comes back in its own type.
inline Input carrier(const TensorArray& array) { return array.flow(); }
inline Input carrier(const Input& value) { return value; }
inline TensorArray restore(const TensorArray& like, const Tensor& flow) {
  return like.with_flow(flow);
}
inline Tensor restore(const Input& /*like*/, const Tensor& tensor) { return tensor; }

}  // namespace loop_state

/// As above, with one argument for each variable, any of which may be a `TensorArray`:
///
///     auto [n, sum] = while_loop([](Tensor i, Tensor) { return i < 10; },
///                                [](Tensor i, Tensor s) { return std::tuple(i + 1, s + i); },
///                                std::tuple(0, 0));
template <class Cond, class Body, class... Vars>
auto while_loop(const Cond& cond, const Body& body, const std::tuple<Vars...>& loop_vars,
                const WhileOptions& options = {}) {
  const auto typed = [&](const Tensors& flat) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return std::tuple{loop_state::restore(std::get<I>(loop_vars), flat[I])...};
    }(std::index_sequence_for<Vars...>());
  };
  const auto flat = [](const auto&... each) {
    return Tensors{convert_to_tensor(loop_state::carrier(each))...};
  };
  const Tensors initial = std::apply(flat, loop_vars);
  return typed(
      while_loop([&](const Tensors& now) -> Tensor { return std::apply(cond, typed(now)); },
                 [&](const Tensors& now) { return std::apply(flat, std::apply(body, typed(now))); },
                 std::vector<Input>(initial.begin(), initial.end()), options));
}

/// `fn` of each row of `elems`, stacked. `dtype` is that of the results, if it isn't that of
/// `elems`.
Tensor map_fn(const std::function<Tensor(const Tensor&)>& fn, const Input& elems, DType dtype = {},
              const std::string& name = {});

/// Every value that `accumulator = fn(accumulator, row)` takes over the rows of `elems`, stacked.
Tensor scan(const std::function<Tensor(const Tensor&, const Tensor&)>& fn, const Input& elems,
            const Input& initializer, const std::string& name = {});

}  // namespace sluice
