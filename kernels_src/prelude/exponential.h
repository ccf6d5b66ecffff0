// exp, and the functions made from it.
//
// Wanted by: cosh exp exp10 exp2 expm1 sinh tanh exp_of_nonpositive
#pragma once

#include "arithmetic.h"
#include "coefficients.h"

namespace kernary {
namespace detail {

/// ln 2 in two parts. The first is short enough that its product with any exponent is exact.
template <class T>
constexpr T ln2_high = per_type<T>(0x1.62e4p-1F, 0x1.62e42feep-1);
template <class T>
constexpr T ln2_low = per_type<T>(0x1.7f7d1cp-20F, 0x1.a39ef35793c76p-33);
constexpr f64 log2_e = 0x1.71547652b82fep0;
constexpr f64 half_pi_high = 0x1.921fb54442d18p0;
constexpr f64 half_pi_low = 0x1.1a62633145c07p-54;

/// A number whose exp is a little over 2^n. Arguments are limited to where a factor of the result
/// is exactly 0 or infinity, because overflow and underflow give neither in some rounding modes.
template <class T>
constexpr T log_of_power(int n) {
  return static_cast<T>((n + 0.125) / log2_e);
}

/// Splits x so that exp(x) = 2^n * exp(rest), with a rest no larger than ln(2) / 2.
template <class T>
struct ExpParts {
  Bits<T> exponent;  ///< Its low bits are n + offset.
  T power;           ///< n itself.
  T rest;

  constexpr ExpParts(T x, int offset, T x_low = 0) {
    const auto [n, bits] = NearestInteger<T>(x, T(log2_e), offset);
    exponent = bits;
    power = n;
    rest = multiply_add(n, -ln2_low<T>, multiply_add(n, -ln2_high<T>, x)) - x_low;
  }

  /// exp(rest) - 1.
  constexpr T excess() const {
    return multiply_add(rest * rest, polynomial(rest, per_type<T>(exp_terms_f32, exp_terms_f64)),
                        rest);
  }
};

/// exp(x - x_low) * 2^shift.
template <class T>
constexpr T scaled_exp(T x, T x_low = 0, int shift = 0) {
  constexpr int span = 2 * exponent_bias<T>;
  x = at_most(at_least(x, log_of_power<T>(-span - shift)), log_of_power<T>(span + 1 - shift));
  const ExpParts<T> parts(x, span + shift, x_low);
#ifdef KERNARY_HAS_EXPONENT_INSTRUCTIONS
  if (!__builtin_is_constant_evaluated())
    return machine::scaled(parts.excess() + 1, shift == 0 ? parts.power : parts.power + shift);
#endif
  // 2^n in two factors, so that overflow and gradual underflow need no case of their own.
  const Bits<T> half = parts.exponent >> 1;
  const T first = power_of_two<T>(half);
  return multiply_add(parts.excess(), first, first) * power_of_two<T>(parts.exponent - half);
}

/// exp(x) for an x that is at most 0, or is NaN. It saves the work of handling overflow.
template <class T>
constexpr T exp_of_nonpositive(T x) {
  constexpr int offset = exponent_bias<T> + 64;
  const ExpParts<T> parts(at_least(x, log_of_power<T>(-offset)), offset);
  const T r = parts.rest;
#ifdef KERNARY_HAS_EXPONENT_INSTRUCTIONS
  const T series = polynomial(r, per_type<T>(exp_terms_f32, exp_terms_f64));
  return machine::scaled(multiply_add(multiply_add(series, r, T(1)), r, T(1)), parts.power);
#else
  // Of the two factors of 2^n, one can be a constant, which the coefficients take up.
  constexpr T factor = 0x1p-64;
  const T series = polynomial(r, per_type<T>(exp_terms_f32, exp_terms_f64), factor);
  return multiply_add(multiply_add(series, r, factor), r, factor) * power_of_two<T>(parts.exponent);
#endif
}

/// 2^x, where that is a normal number; 0 for -exponent_bias, and infinity for exponent_bias + 1.
/// `terms` set its accuracy.
template <class T, int count>
constexpr T moderate_exp2(T x, const T (&terms)[count]) {
  const auto [n, exponent] = NearestInteger<T>(x, 1, exponent_bias<T>);
  const T fraction = x - n;
  return multiply_add(polynomial(fraction, terms), fraction, T(1)) * power_of_two<T>(exponent);
}

/// 2^x as an f32, from an x with the further bits that a large one needs.
constexpr f32 narrow_exp2(f64 x) {
  return static_cast<f32>(
      moderate_exp2(at_most(at_least(x, -1023.0), 1024.0), short_exp2_terms_f64));
}

/// Past this, 1 is lost in rounding beside exp(x).
template <class T>
constexpr T saturation = per_type<T>(20.0F, 40.0);

/// x + x^3 * terms(x^2), the form of an odd function near 0.
template <class T, int count>
constexpr T odd_series(T x, const T (&terms)[count]) {
  return multiply_add(x * x * x, polynomial(x * x, terms), x);
}

}  // namespace detail

template <detail::Arithmetic T>
constexpr auto exp(T x) {
  return detail::scaled_exp<detail::Real<T>>(x);
}

template <detail::Arithmetic T>
constexpr auto exp2(T value) {
  using namespace detail;
  if constexpr (is_same<T, f32>) {
    return narrow_exp2(value);
  } else {
    const f64 x = at_most(at_least<f64>(value, -2100), 2100.0);
    constexpr Sum ln2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
    const Sum product = exact_product(x, ln2.high);
    return scaled_exp(product.high, -(product.low + x * ln2.low));
  }
}

template <detail::Arithmetic T>
constexpr auto exp10(T value) {
  using namespace detail;
  const f64 x = at_most(at_least<f64>(value, -700), 700.0);
  constexpr Sum ln10 = {0x1.26bb1bbb55516p1, -0x1.f48ad494ea3e9p-53};
  const Sum product = exact_product(x, ln10.high);
  return static_cast<Real<T>>(scaled_exp(product.high, -(product.low + x * ln10.low)));
}

template <detail::Arithmetic T>
constexpr auto expm1(T value) {
  using namespace detail;
  using R = Real<T>;
  const R x = at_most(at_least<R>(value, -saturation<R>), per_type<R>(89.0F, 710.0));
  // Half of the result comes first, because 2^n can overflow where the result does not.
  const ExpParts<R> parts(x, exponent_bias<R> - 1);
  const R scale = power_of_two<R>(parts.exponent);
  const R r = parts.rest;
  const R series = polynomial(r, per_type<R>(expm1_terms_f32, exp_terms_f64));
  const R half = multiply_add(multiply_add(r * r, series, r), scale, scale - R(0.5));
  return abs(x) < R(0x1p-60) || value == infinity<R> ? R(value) : half + half;
}

template <detail::Arithmetic T>
constexpr auto tanh(T value) {
  using namespace detail;
  using R = Real<T>;
  const R x = fabs(value);
  const ExpParts<R> parts(at_most(x + x, saturation<R>), exponent_bias<R>);
  const R scale = power_of_two<R>(parts.exponent);
  const R far = 1 - 2 / multiply_add(parts.excess(), scale, scale + 1);
  const R near = odd_series(x, per_type<R>(tanh_terms_f32, tanh_terms_f64));
  return copysign(x < R(0.7) ? near : far, R(value));
}

template <detail::Arithmetic T>
constexpr auto sinh(T value) {
  using namespace detail;
  using R = Real<T>;
  const R x = fabs(value);
  const R half = scaled_exp<R>(x, 0, -1);
  const R near = odd_series(x, per_type<R>(sinh_terms_f32, sinh_terms_f64));
  return copysign(x < R(1.5) ? near : half - R(0.25) / half, R(value));
}

template <detail::Arithmetic T>
constexpr auto cosh(T x) {
  using R = detail::Real<T>;
  const R half = detail::scaled_exp<R>(fabs(x), 0, -1);
  return half + R(0.25) / half;
}

}  // namespace kernary

// clang-format off
KERNARY_SPELL(cosh) KERNARY_SPELL(exp) KERNARY_SPELL(exp10) KERNARY_SPELL(exp2) KERNARY_SPELL(expm1)
KERNARY_SPELL(sinh) KERNARY_SPELL(tanh)
    // clang-format on
