#include "compiler/plan/number_range.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "cache/base/text.h"
#include "compiler/plan/promotion.h"

namespace kernary {
namespace {

/// Infinite for f64, which holds every number that can be given.
double largest_finite(DType dtype) {
  switch (real_part(dtype)) {
    case DType::f8e4m3:
      return 448;
    case DType::f8e5m2:
      return 57344;
    case DType::f16:
      return 65504;
    case DType::bf16:
      return 0x1.FEp127;
    case DType::f32:
      return std::numeric_limits<float>::max();
    default:
      return std::numeric_limits<double>::infinity();
  }
}

}  // namespace

void limit_to(Recipe::Operand& operand, DType dtype) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  const bool is_real = operand.source == Recipe::Operand::Source::real;
  const DTypeInfo& type = info(dtype);
  if (type.kind == Kind::integer) {
    const std::size_t bits = (8 * type.bytes) - (type.is_signed ? 1 : 0);
    operand.max = bits >= 63 ? most : (std::int64_t{1} << bits) - 1;
    // As in PyTorch, a negative integer wraps into an unsigned dtype, but a negative float does
    // not.
    const std::int64_t least_unsigned = is_real ? 0 : bits == 64 ? -most - 1 : -operand.max;
    operand.min = type.is_signed ? -operand.max - 1 : least_unsigned;
    // The default bounds would mean that a float is not checked at all. As an f64, this is the
    // same.
    if (is_real) operand.min = std::max(operand.min, -most);
  } else if (type.kind != Kind::boolean) {
    const double largest = largest_finite(dtype);
    if (is_real) {
      operand.limit = largest;
    } else if (largest < static_cast<double>(most)) {
      operand.max = static_cast<std::int64_t>(largest);
      operand.min = -operand.max;
    }
  }
}

void check_range(const Recipe::Operand& operand, const Number& number) {
  const auto refuse = [&](auto value, auto least, auto most) {
    fail("{} is {}, which overflows the dtype of the call: it must be from {} to {}",
         operand.argument, value, least, most);
  };
  const std::int64_t bits = number.bits.value();
  if (operand.source != Recipe::Operand::Source::real) {
    if (bits < operand.min || bits > operand.max) refuse(bits, operand.min, operand.max);
    return;
  }
  const double value =
      number.kind == Kind::floating ? std::bit_cast<double>(bits) : static_cast<double>(bits);
  if (std::isfinite(value) && std::abs(value) > operand.limit) {
    refuse(value, -operand.limit, operand.limit);
  }
  const bool is_within =
      value >= static_cast<double>(operand.min) && value <= static_cast<double>(operand.max);
  if (operand.min != Recipe::Operand().min && !is_within) refuse(value, operand.min, operand.max);
}

}  // namespace kernary
