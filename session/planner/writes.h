#pragma once

#include <memory>
#include <vector>

#include "sluice/session/planner/program.h"

namespace sluice {

/// For some variables, the register of the latest value that a node depends on. Writes apply in the
/// order of creation, which extends that of dependency, so a later value has a higher register.
///
/// A table never changes. One that is made from others shares what it has in common with them, so
/// each node of a graph can have its own.
class Writes {
 public:
  static Writes merge(std::vector<Writes> tables);

  bool empty() const { return root_ == nullptr; }
  /// `kNoRegister` if the variable isn't in the table.
  Register find(const Node& variable) const;
  Writes with(const Node& variable, Register value) const;

 private:
  /// A binary tree, in which the bits of a variable's id are the path to its entry.
  struct Entry;
  using Tree = std::shared_ptr<const Entry>;

  static Tree join(const Tree& a, const Tree& b);

  Tree root_;
};

}  // namespace sluice
