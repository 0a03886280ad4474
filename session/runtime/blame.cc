#include "sluice/session/runtime/blame.h"

#include <new>
#include <stdexcept>

#include "sluice/core/errors.h"

namespace sluice {
namespace {

[[noreturn]] void rethrow_in_our_terms() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    fail<errors::ResourceExhaustedError>("out of memory");
  } catch (const std::length_error&) {
    fail<errors::ResourceExhaustedError>("out of memory");
  }
}

}  // namespace

void rethrow_blaming(const Node* node) {
  try {
    rethrow_in_our_terms();
  } catch (errors::OpError& error) {
    if (node != nullptr) error.add_context(node->label() + ": ", node->made_at());
    throw;
  }
}

}  // namespace sluice
