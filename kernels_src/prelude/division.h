// Quotients and remainders that never trap.
#pragma once

#include "arithmetic.h"

namespace kernary {
namespace detail {

/// a / b for integers. It wraps on overflow, and is meaningless if b is 0.
template <class T>
T truncated_quotient(T a, T b) {
  if constexpr (machine::is_vectorised && sizeof(T) <= 4) {
    // Vectors divide only floats. With twice the bits, no quotient rounds up to an integer.
    using R = If<sizeof(T) <= 2, f32, f64>;
    return static_cast<T>(bit_cast<Bits<R>>(trunc(R(a) / R(b)) + integer_shifter<R>));
  } else {
    // The machine traps on a zero divisor, and on the lowest value divided by -1.
    const bool negates = b < 0 && b == T(-1);
    const T quotient = a / (b == 0 || negates ? T(1) : b);
    return negates ? -quotient : quotient;
  }
}

}  // namespace detail

/// Exact. It loops, so a body that calls it is not vectorised.
template <detail::Arithmetic A, detail::Arithmetic B>
auto fmod(A a, B b) {
  using R = detail::Real<A, B>;
  R rest = abs(R(a));
  const R divisor = abs(R(b));
  if (!isfinite(rest) || !(divisor > 0)) return detail::not_a_number<R>;
  R multiple = divisor;
  while (multiple * 2 <= rest) multiple *= 2;
  // Long division in binary. Each subtraction is of numbers within a factor of two, so is exact.
  for (; rest >= divisor; multiple /= 2) rest -= rest >= multiple ? multiple : 0;
  return copysign(rest, R(a));
}

}  // namespace kernary
