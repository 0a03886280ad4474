#include "sluice/core/dtype.h"

#include <array>
#include <ostream>

#include "sluice/core/errors.h"

namespace sluice {
namespace {

struct Description {
  DType dtype;
  std::string_view name;
  std::string_view old_name;
  size_t size;
};

constexpr std::array<Description, 8> kDescriptions{{
    {float32, "float32", "float", sizeof(float)},
    {int32, "int32", "int", sizeof(int32_t)},
    {float64, "float64", "double", sizeof(double)},
    {int64, "int64", "int64", sizeof(int64_t)},
    {uint8, "uint8", "uint8", sizeof(uint8_t)},
    {bool_, "bool", "bool", sizeof(bool)},
    {string, "string", "str", sizeof(std::string_view)},
    {resource, "resource", "resource", sizeof(int64_t)},
}};

DType dtype_named(std::string_view name) {
  for (const Description& each : kDescriptions) {
    if (name == each.name || name == each.old_name) return each.dtype;
  }
  fail("there is no dtype '", name,
       "'; there are float32, float64, int32, int64, uint8, bool and string");
}

}  // namespace

DType::DType(const char* name) : DType(dtype_named(name)) {}

std::string DType::name() const {
  for (const Description& each : kDescriptions) {
    if (each.dtype == *this) return std::string(each.name);
  }
  return is_valid() ? cat("TensorFlow's dtype ", static_cast<int>(id_)) : "no dtype";
}

size_t DType::size() const {
  for (const Description& each : kDescriptions) {
    if (each.dtype == *this) return each.size;
  }
  fail_unsupported(*this);
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << dtype.name(); }

void fail_unsupported(DType dtype) {
  fail<errors::UnimplementedError>(dtype, " is not supported here");
}

}  // namespace sluice
