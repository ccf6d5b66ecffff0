#pragma once

#include <kernary/export.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace kernary {

/// What can differ between a call and an entry.
enum class Field : std::uint8_t {
  op,
  dtype,
  device,
  keys,
  rank,
  sizes,
  strides,
  requires_grad,
  value,
  constraint,
  target,
  source,
  compiler,
};

KERNARY_API std::string_view to_string(Field field);
KERNARY_API std::ostream& operator<<(std::ostream& stream, Field field);

/// One reason why a call does not match.
struct Difference {
  std::string argument;  ///< Empty if the field belongs to the whole call.
  Field field = Field::op;
  std::string expected;  ///< What the guard or entry has.
  std::string actual;    ///< What the call or this machine has.

  friend bool operator==(const Difference&, const Difference&) = default;
};

/// One line, such as "self: dtype is f64, the guard needs f32".
KERNARY_API std::string to_string(const Difference& difference);

}  // namespace kernary
