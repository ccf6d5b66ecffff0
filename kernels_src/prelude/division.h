// Quotients and remainders that never trap.
//
// Wanted by: fmod remainder remquo truncated_quotient
#pragma once

#include "arithmetic.h"

namespace kernary {
namespace detail {

/// a / b for integers. It wraps on overflow, and is meaningless if b is 0.
template <class T>
constexpr T truncated_quotient(T a, T b) {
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

/// a modulo b, by long division in binary.
template <class T>
constexpr T remainder_by_loop(T a, T b) {
  T multiple = b;
  while (multiple <= a - multiple) multiple *= 2;
  // Each subtraction is of numbers within a factor of two, so is exact.
  for (; a >= b; multiple /= 2) a -= a >= multiple ? multiple : 0;
  return a;
}

/// Exact arithmetic modulo an integer of 53 bits. Its results lie within about half that of 0.
struct Modulo {
  f64 modulus;
  f64 inverse = 1 / modulus;

  constexpr f64 reduce(f64 x) const { return machine::fma(-rint(x * inverse), modulus, x); }
  constexpr f64 multiply(f64 a, f64 b) const {
    const Sum product = exact_product(a, b);
    // A large product's quotient may be off by one. An even quotient keeps the rest exact.
    const f64 rest = machine::fma(-2 * rint(product.high * (inverse / 2)), modulus, product.high);
    return reduce(reduce(rest) + product.low);
  }
};

/// a modulo b, for an a no less than b. It finds the power of two between them by squaring, so it
/// takes a fixed number of steps.
template <class T>
constexpr T remainder_by_squaring(T a, T b) {
  constexpr int squarings = is_same<T, f32> ? 3 : 6;
  const Digits dividend(a);
  const Digits divisor(b);
  const Modulo modulo{divisor.as_double()};
  const u64 shift = dividend.exponent - divisor.exponent;
  f64 power = power_of_two<f64>(1023 + (shift >> squarings));
#pragma unroll
  for (int bit = squarings - 1; bit >= 0; --bit) {
    const f64 doubled = power * power_of_two<f64>(1023 + (shift >> bit & 1));
    power = modulo.multiply(power, modulo.reduce(doubled));
  }
  const f64 rest = modulo.multiply(power, modulo.reduce(dividend.as_double()));
  // The power of two in two factors, because it may be subnormal.
  const i64 half = divisor.exponent >> 1;
  return (rest < 0 ? rest + divisor.as_double() : rest) * power_of_two<f64>(1023 + half) *
         power_of_two<f64>(1023 + divisor.exponent - half);
}

}  // namespace detail

/// Exact. On x86-64-v2 it loops, so a body that calls it is not vectorised there.
template <detail::Arithmetic A, detail::Arithmetic B>
constexpr auto fmod(A dividend, B divisor) {
  using namespace detail;
  using R = Real<A, B>;
  const R a = abs(R(dividend));
  const R b = abs(R(divisor));
  const bool is_defined = isfinite(a) && b > 0;
  const R quotient = trunc(a / b);
  R rest = 0;
  if (machine::has_fma && quotient < integer_shifter<R>) {
    // The quotient is right, or has been rounded up by one.
    rest = multiply_add(-quotient, b, a);
    rest = rest < 0 ? rest + b : a < b ? a : rest;
  } else if constexpr (machine::has_fma && machine::is_vectorised) {
    rest = remainder_by_squaring(a, b);
  } else if (is_defined) {
    rest = remainder_by_loop(a, b);
  }
  return is_defined ? copysign(rest, R(dividend)) : not_a_number<R>;
}

/// `quotient` gets the sign and the last three bits of the nearest quotient.
template <detail::Arithmetic A, detail::Arithmetic B>
constexpr auto remquo(A dividend, B divisor, int* quotient) {
  using R = detail::Real<A, B>;
  const R b = abs(R(divisor));
  R rest = fmod(abs(R(dividend)), 8 * b);
  int bits = 0;
#pragma unroll
  for (int bit = 4; bit > 0; bit /= 2) {
    bits += rest >= bit * b ? bit : 0;
    rest -= rest >= bit * b ? bit * b : 0;
  }
  const bool rounds_up = rest > b - rest || (rest == b - rest && bits % 2 == 1);
  bits = (bits + rounds_up) % 8;
  *quotient = signbit(dividend) != signbit(divisor) ? -bits : bits;
  rest = rounds_up ? rest - b : abs(rest);
  return signbit(dividend) ? -rest : rest;
}

template <detail::Arithmetic A, detail::Arithmetic B>
constexpr auto remainder(A dividend, B divisor) {
  int unused = 0;
  return remquo(dividend, divisor, &unused);
}
template <class = void>
constexpr f32 remquof(f32 a, f32 b, int* quotient) {
  return remquo(a, b, quotient);
}

}  // namespace kernary

// clang-format off
KERNARY_SPELL(fmod) KERNARY_SPELL(remainder) KERNARY_STD(remquo) KERNARY_STD(remquof)
    // clang-format on
