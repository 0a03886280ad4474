#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sluice/core/dtype.h"
#include "sluice/core/kernels/block_function.h"
#include "sluice/core/kernels/strided.h"

namespace sluice {

class Backward;
class Binding;
class Flow;
class Inference;
struct Kernel;
struct Step;

/// A set of dtypes.
class DTypes {
 public:
  constexpr DTypes(DType dtype) : bits_(bit(dtype)) {}
  constexpr bool contains(DType dtype) const { return (bits_ & bit(dtype)) != 0; }
  friend constexpr DTypes operator|(DTypes a, DTypes b) {
    a.bits_ |= b.bits_;
    return a;
  }

 private:
  static constexpr uint32_t bit(DType dtype) {
    return dtype.id() > 0 && dtype.id() < 32 ? uint32_t{1} << dtype.id() : 0;
  }

  uint32_t bits_;
};

inline constexpr DTypes kFloats = DTypes(float32) | float64;
inline constexpr DTypes kIndices = DTypes(int32) | int64;
inline constexpr DTypes kNumbers = kFloats | kIndices | uint8;
inline constexpr DTypes kAnyType = kNumbers | bool_ | string | resource;

/// One input in an op's signature, or a list of them.
struct Arg {
  enum Role {
    kValue,
    /// A variable that the op only reads or asks about, such as `ResourceGather`'s.
    kVariable,
    /// A variable that the kernel changes in place, through `KernelArgs::state`.
    kUpdated,
    /// A variable whose whole value the op replaces with its next input.
    kAssigned,
  };

  /// TensorFlow's name for it, which a constant made for it takes: `add/y`.
  std::string name{};
  /// The attribute that records its dtype, if any. Inputs that share one must agree.
  std::string type_attr{};
  DTypes allowed = kAnyType;
  Role role = kValue;
  /// Makes it a list, whose length this attribute records. If that is `type_attr` itself, the
  /// items may differ in dtype and the attribute lists them. Two lists have the same length.
  std::string count_attr{};
};

/// What passes may assume of an op.
enum Trait : uint32_t {
  /// Inputs broadcast against each other, and each output element depends only on the elements at
  /// its place. The gradient builder undoes the broadcast, so a rule just gives the full gradient.
  kElementwise = 1U << 0,
  /// Output 0 is input 0's bytes under another shape. Needs no kernel.
  kReshapes = 1U << 1,
  /// Each output is the input of the same index. Needs no kernel.
  kForwards = 1U << 2,
  /// Two runs may differ, so the op is neither folded nor shared.
  kStateful = 1U << 3,
  /// Runs even if nothing uses its outputs, in order with other such ops.
  kSideEffect = 1U << 4,
  /// Only the kernel can tell the output shapes, through `KernelArgs::set_output`.
  kDataDependentShape = 1U << 5,
  /// The node stands for a variable.
  kVariableHandle = 1U << 6,
  /// The kernel may throw because of the values it is given.
  kChecksValues = 1U << 7,
  /// Inference alone gives the result, from the inputs' shapes; no element is read.
  kReadsOnlyShapes = 1U << 8,

  // Ops that the planner resolves itself.
  /// Has a value only if it is fed.
  kMustBeFed = 1U << 9,
  /// Passes input 0 to the output that input 1 picks. Whatever needs the other output is skipped.
  kSwitches = 1U << 10,
  /// Passes on the one input that wasn't skipped, and its index.
  kMerges = 1U << 11,
  /// Says whether its variable has a value.
  kAsksIfInitialized = 1U << 12,
  /// Runs even if its control inputs were skipped.
  kIgnoresSkips = 1U << 13,
  /// Brings a value into a loop: a loop variable's first, or one that every iteration sees.
  kEntersLoop = 1U << 14,
  /// Marks the predicate that says whether a loop goes on.
  kDecidesLoop = 1U << 15,
  /// Hands a value to a loop's next iteration.
  kRepeatsLoop = 1U << 16,
  kLeavesLoop = 1U << 17,
  /// Works on a tensor array or a stack, which its `lower` rule keeps in `Flow::containers`.
  kUsesContainer = 1U << 18,
};

/// How a step can run on a slice of its rows (its first axis, usually the batch).
struct RowSplit {
  enum Part {
    /// An input that every slice needs whole, such as weights.
    kWhole,
    /// Cut along the first axis.
    kRows,
    /// An output that is the sum of every slice's, such as a weight gradient.
    kSummed,
    /// An input, cut along its last axis: what `a` is to the rows of `transpose(a) * b`.
    kColumns,
  };

  std::vector<Part> inputs;
  std::vector<Part> outputs;
  /// The kernel takes this many rows at a time, and a group that isn't full takes as long.
  int64_t group = 1;
};

/// Everything about one op. Its name, attributes and meaning are TensorFlow's; a name that starts
/// with an underscore is an op that only the planner makes.
struct OpDef {
  bool has(uint32_t any_of) const { return (traits & any_of) != 0; }
  /// Whether a result can be kept for as long as the inputs stay the same.
  bool is_repeatable() const { return !has(kStateful | kSideEffect | kDataDependentShape); }

  std::string name{};
  std::vector<Arg> inputs{};
  uint32_t traits = 0;

  /// Checks the inputs and declares the outputs: once while building, with whatever is known, and
  /// again while planning, with every shape known.
  std::function<void(Inference&)> infer{};

  /// Builds the gradient from differentiable ops. `no_gradient` declares that there is none.
  std::function<void(Backward&)> gradient{};

  // An op runs through the first of `lower`, `bind` that it has, unless a trait needs no kernel.

  /// Replaces a step's outputs with those of other ops, through `Flow::replace`.
  std::function<void(Flow&, Step&)> lower{};
  /// Picks a kernel for concrete shapes. Never called when every output is empty.
  std::function<Kernel(const Binding&)> bind{};

  // The rest is optional, and lets the planner do better.

  /// For a `kElementwise` op: its loop, so that chains of them fuse.
  std::function<kernels::BlockFunction(const Binding&)> block{};
  /// For an op whose outputs are walks over input 0: the walk of one output, if it is known.
  /// When all are contiguous the planner uses input 0's memory and binds no kernel.
  std::function<std::optional<kernels::StridedView>(const Binding&, int output)> view{};
  /// The ways in which the step splits by rows, best first. A slice is bound with smaller shapes
  /// but the same attributes and constants. `kElementwise` and `kReshapes` ops need none.
  std::function<std::vector<RowSplit>(const Binding&)> splits{};
  /// Multiply-adds, for an op that does many for each element that it touches.
  std::function<double(const Binding&)> multiply_adds{};
  /// Whether an output may take the memory of an input of its shape and dtype. A `kElementwise`
  /// op's may without this.
  std::function<bool(const Binding&, int output, int input)> works_in_place{};

  /// Rules that are only for speed. Each is offered every step of this op, producers first, and
  /// says whether it changed the flow. All simplifying ends before any fusing begins, and `prepare`
  /// comes last, to split off work such as packing weights that slices of a batch can share.
  std::function<bool(Flow&, Step&)> simplify{};
  std::function<bool(Flow&, Step&)> fuse{};
  std::function<bool(Flow&, Step&)> prepare{};

  /// Where this op applied to the output of `inner` overflows though the whole doesn't: the op that
  /// computes and differentiates the pair, from `inner`'s inputs. `Log` of `Softmax` is one.
  struct StableForm {
    std::string inner{};
    std::string replacement{};
  };
  std::optional<StableForm> stable_form{};
};

/// The gradient of an op that has none: its inputs get no gradient through it.
void no_gradient(Backward& backward);

/// The ops that graphs can use.
class OpTable {
 public:
  /// Throws `AlreadyExistsError` if the name is taken.
  virtual void add(OpDef def) = 0;

 protected:
  ~OpTable() = default;
};

/// Adds the library's own ops. The graph layer declares this and `ops/op_list.cc` defines it.
void add_builtin_ops(OpTable& table);

/// Adds an op from outside the library.
void register_op(OpDef def);
/// Null if there is no such op.
const OpDef* find_op(std::string_view name);
/// Throws `NotFoundError` if there is no such op.
const OpDef& get_op(std::string_view name);
/// In the order of their names.
std::vector<const OpDef*> all_ops();

/// The `Arg` that each of `count` inputs belongs to. Throws if the signature can't have that many.
std::vector<const Arg*> args_of(const OpDef& def, size_t count);

}  // namespace sluice
