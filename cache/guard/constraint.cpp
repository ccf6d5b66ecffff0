#include "cache/guard/constraint.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "cache/base/checked.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

/// Never negative, as in Python.
std::int64_t modulo(std::int64_t value, std::int64_t modulus) {
  const std::int64_t rest = value % modulus;
  return rest < 0 ? rest + modulus : rest;
}

/// The x from 0 to `modulus` - 1 for which `value` * x leaves 1. The two must share no factor.
std::int64_t modular_inverse(std::int64_t value, std::int64_t modulus) {
  std::int64_t inverse = 1;
  std::int64_t next = 0;
  for (std::int64_t divisor = modulus; divisor != 0;) {
    inverse = std::exchange(next, inverse - (value / divisor * next));
    value = std::exchange(divisor, value % divisor);
  }
  return modulo(inverse, modulus);
}

std::string remainder_text(const Constraint& constraint) {
  return fmt::format("{}%{}=={}", constraint.symbol, constraint.modulus, constraint.remainder);
}

}  // namespace

void Constraint::require_remainder(std::int64_t divisor, std::int64_t rest) {
  if (divisor < 1 || rest < 0 || rest >= divisor) {
    fail("no value has {}%{}=={}", symbol, divisor, rest);
  }
  const std::int64_t shared = std::gcd(modulus, divisor);
  if ((rest - remainder) % shared != 0) {
    fail("no value has both {} and {}%{}=={}", remainder_text(*this), symbol, divisor, rest);
  }
  const std::int64_t combined = checked_multiply(modulus / shared, divisor);
  // The Chinese remainder theorem says how many steps of `modulus` lead to a value with both.
  __extension__ using Wide = __int128;
  const std::int64_t period = divisor / shared;
  const Wide gap = modulo((rest - remainder) / shared, period);
  const Wide steps = gap * modular_inverse(modulus / shared, period) % period;
  remainder += static_cast<std::int64_t>(steps) * modulus;
  modulus = combined;
}

bool Constraint::accepts(std::int64_t value) const {
  return min <= value && value <= max && (modulus == 1 || modulo(value, modulus) == remainder);
}

std::string Constraint::broken_by(std::int64_t value) const {
  if (value < min) return fmt::format("{}>={}", symbol, min);
  if (value > max) return fmt::format("{}<={}", symbol, max);
  return remainder_text(*this);
}

std::optional<std::int64_t> Constraint::least_from(std::int64_t floor) const {
  std::int64_t value = std::max(floor, min);
  const std::int64_t gap = modulo(remainder - modulo(value, modulus), modulus);
  if (__builtin_add_overflow(value, gap, &value) || value > max) return std::nullopt;
  return value;
}

std::string to_string(const Constraint& constraint) {
  const auto& [symbol, min, max, modulus, remainder] = constraint;
  std::vector<std::string> parts;
  if (min == max) {
    parts.push_back(fmt::format("{}=={}", symbol, min));
  } else if (min != Constraint::no_min && max != Constraint::no_max) {
    parts.push_back(fmt::format("{}<={}<={}", min, symbol, max));
  } else if (min != Constraint::no_min) {
    parts.push_back(fmt::format("{}>={}", symbol, min));
  } else if (max != Constraint::no_max) {
    parts.push_back(fmt::format("{}<={}", symbol, max));
  }
  if (modulus != 1 || parts.empty()) parts.push_back(remainder_text(constraint));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace kernary
