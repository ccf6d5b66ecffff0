// log, and the functions made from it.
//
// Wanted by: cbrt log log10 log1p log2 pow
#pragma once

#include "exponential.h"

namespace kernary {
namespace detail {

/// Splits a positive, finite x into 2^exponent * (1 + excess), with 1 + excess within sqrt 2 of 1.
template <class T>
struct LogParts {
  T exponent;
  T excess;

  constexpr explicit LogParts(T x) {
#ifdef KERNARY_HAS_EXPONENT_INSTRUCTIONS
    if (!__builtin_is_constant_evaluated()) {
      const T mantissa = machine::mantissa_of(x);
      const bool is_high = mantissa >= T(0x1.6a09e6p0);
      exponent = is_high ? machine::exponent_of(x) + 1 : machine::exponent_of(x);
      excess = multiply_add(mantissa, is_high ? T(0.5) : T(1), T(-1));
      return;
    }
#endif
    const bool subnormal = x < per_type<T>(0x1p-126F, 0x1p-1022);
    constexpr Bits<T> one = bit_cast<Bits<T> >(T(1));
    constexpr Bits<T> lowest = bit_cast<Bits<T> >(T(0x1.6a09e6p-1));
    const Bits<T> moved = bit_cast<Bits<T> >(subnormal ? x * T(0x1p60) : x) + (one - lowest);
    const T shifted =
        bit_cast<T>(moved >> fraction_bits<T> | bit_cast<Bits<T> >(integer_shifter<T>));
    constexpr T offset = integer_shifter<T> + exponent_bias<T>;
    exponent = shifted - (subnormal ? offset + 60 : offset);
    excess = bit_cast<T>((moved & ((Bits<T>{1} << fraction_bits<T>)-1)) + lowest) - 1;
  }

  /// log(1 + excess) - excess.
  constexpr T shortfall() const {
    if constexpr (is_same<T, f32>) {
      return excess * excess * polynomial(excess, log1p_terms_f32);
    } else {
      // From the series of 2 atanh(s), which is a third as long.
      const T s = excess / (2 + excess);
      return s * multiply_add(s * s, polynomial(s * s, log_terms_f64), -excess);
    }
  }

  /// log(x) + `small`.
  constexpr T log_plus(T small) const {
    return multiply_add(exponent, ln2_high<T>,
                        excess + multiply_add(exponent, ln2_low<T>, shortfall() + small));
  }

  /// The logarithm in the base in which those of e and 2 are given.
  constexpr T log_in_base(f64 of_e, f64 of_two) const {
    // Short enough that their products with each other and with the exponent are exact.
    constexpr int short_bits = is_same<T, f32> ? 12 : 26;
    const T of_e_high = upper_bits(of_e, short_bits);
    const T of_two_high = upper_bits(of_two, short_bits);
    const T lead = upper_bits(excess, short_bits);
    const T low = multiply_add(lead, T(of_e - of_e_high), exponent * T(of_two - of_two_high));
    const T rest =
        multiply_add(lead, of_e_high, multiply_add((excess - lead) + shortfall(), T(of_e), low));
    return multiply_add(exponent, of_two_high, rest);
  }
};

/// `result` if x is positive and finite, else what every logarithm gives for x.
template <class T>
constexpr T with_log_limits(T x, T result) {
  // One test at a time, because LLVM would join two of them into eight instructions.
  const T if_positive = x < infinity<T> ? result : x;
  const T if_not_zero = x < 0 ? not_a_number<T> : if_positive;
  return x == 0 ? -infinity<T> : if_not_zero;
}

/// log(x) to about 64 bits, because pow magnifies its error by up to 2^10.
constexpr Sum precise_log(f64 x) {
  const LogParts<f64> parts(x);
  const Sum divisor = exact_sum(2, parts.excess);
  const f64 s = parts.excess / divisor.high;
  const Sum back = exact_product(s, divisor.high);
  const f64 s_low = ((parts.excess - back.high) - back.low - s * divisor.low) / divisor.high;
  const Sum square = exact_product(s, s);
  const Sum cube = exact_product(square.high, s);
  constexpr Sum two_thirds = {0x1.5555555555555p-1, 0x1.5555555555555p-55};
  const Sum cubic = exact_product(cube.high, two_thirds.high);
  const f64 small = cubic.low + cube.high * two_thirds.low +
                    two_thirds.high * (cube.low + square.low * s) + 2 * s_low / (1 - square.high) +
                    cube.high * square.high * polynomial(square.high, precise_log_terms_f64);
  const Sum linear = exact_sum(parts.exponent * ln2_high<f64>, 2 * s);
  const Sum total = exact_sum(linear.high, cubic.high);
  return exact_sum(total.high, total.low + linear.low + small + parts.exponent * ln2_low<f64>);
}

/// x^y for an x with no sign, except where that is 1^infinity, 0^0 or infinity^0.
constexpr f32 unsigned_pow(f32 x, f32 y) {
  const LogParts<f32> parts(x);
  const f64 s = parts.excess / (2.0 + parts.excess);
  const f64 exponent = with_log_limits(x, parts.exponent);
  return narrow_exp2(y * multiply_add(s, polynomial(s * s, short_log2_terms_f64), exponent));
}

constexpr f64 unsigned_pow(f64 x, f64 y) {
  const Sum logarithm = precise_log(x);
  const Sum product = exact_product(y, with_log_limits(x, logarithm.high));
  const f64 low = abs(product.high) < 1000 ? product.low + y * logarithm.low : 0;
  return scaled_exp(product.high, -low);
}

}  // namespace detail

template <detail::Arithmetic T>
constexpr auto log(T x) {
  using R = detail::Real<T>;
  const R result = detail::LogParts<R>(x).log_plus(-0.0);
#ifdef KERNARY_HAS_EXPONENT_INSTRUCTIONS
  // The parts of 0, infinity and negative numbers already give their logarithms.
  if (!__builtin_is_constant_evaluated()) return result;
#endif
  return detail::with_log_limits<R>(x, result);
}

template <detail::Arithmetic T>
constexpr auto log2(T x) {
  using R = detail::Real<T>;
  return detail::with_log_limits<R>(x, detail::LogParts<R>(x).log_in_base(detail::log2_e, 1));
}

template <detail::Arithmetic T>
constexpr auto log10(T x) {
  using R = detail::Real<T>;
  const R result = detail::LogParts<R>(x).log_in_base(0x1.bcb7b1526e50ep-2, 0x1.34413509f79ffp-2);
  return detail::with_log_limits<R>(x, result);
}

template <detail::Arithmetic T>
constexpr auto log1p(T value) {
  using R = detail::Real<T>;
  const R x = value;
  const R sum = x > R(0x1p60) ? x : 1 + x;  // Rounding up must not make the sum infinite.
  const R lost = (x - (sum - 1)) / sum;
  const R result = detail::with_log_limits(sum, detail::LogParts<R>(sum).log_plus(lost));
  // If the sum is rounded away from 1, `lost` can dwarf a tiny x.
  return abs(x) < detail::per_type<R>(0x1p-24F, 0x1p-53) ? x : result;
}

template <detail::Arithmetic T>
constexpr auto cbrt(T value) {
  using R = detail::Real<T>;
  const R x = fabs(value);
  if (x == 0 || !isfinite(x)) return R(value);
  // One step of Newton's method.
  const R root = exp(log(x) / 3);
  return copysign(root - detail::multiply_add(root, root, -x / root) / (3 * root), R(value));
}

template <detail::Arithmetic A, detail::Arithmetic B>
constexpr auto pow(A base, B power) {
  using R = detail::Real<A, B>;
  const R x = base;
  const R y = power;
  const bool whole = trunc(y) == y;
  const bool odd = whole && trunc(y / 2) != y / 2;
  R magnitude = detail::unsigned_pow(abs(x), y);
  if (abs(x) == 1 || y == 0) magnitude = 1;
  if (x < 0 && !whole && isfinite(x)) magnitude = detail::not_a_number<R>;
  return odd && signbit(x) ? -magnitude : magnitude;
}

}  // namespace kernary

// clang-format off
KERNARY_SPELL(cbrt) KERNARY_SPELL(log) KERNARY_SPELL(log10) KERNARY_SPELL(log1p) KERNARY_SPELL(log2)
KERNARY_SPELL(pow)
    // clang-format on
