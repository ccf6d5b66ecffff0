// exp, and the functions made from it.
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

/// Splits x so that exp(x) = 2^n * (1 + excess).
template <class T>
struct ExpParts {
  Bits<T> exponent;  ///< Its low bits are n + offset.
  T excess;

  ExpParts(T x, int offset, T x_low = 0) {
    // Adding this rounds to an integer, and leaves that integer in the low bits.
    const T shifter = T(Bits<T>{3} << (fraction_bits<T> - 1)) + T(offset);
    const T shifted = multiply_add(x, T(log2_e), shifter);
    const T n = shifted - shifter;
    const T r = multiply_add(n, -ln2_low<T>, multiply_add(n, -ln2_high<T>, x)) - x_low;
    exponent = bit_cast<Bits<T>>(shifted);
    excess = multiply_add(r * r, polynomial(r, per_type<T>(exp_terms_f32, exp_terms_f64)), r);
  }
};

/// exp(x - x_low) * 2^shift.
template <class T>
T scaled_exp(T x, T x_low = 0, int shift = 0) {
  x = at_most(at_least(x, per_type<T>(-105.0F, -747.0)), per_type<T>(90.0F, 711.0));
  const ExpParts<T> parts(x, 2 * exponent_bias<T> + shift, x_low);
  // 2^n in two factors, so that overflow and gradual underflow need no case of their own.
  const Bits<T> half = parts.exponent >> 1;
  const T first = power_of_two<T>(half);
  return multiply_add(parts.excess, first, first) * power_of_two<T>(parts.exponent - half);
}

/// exp(x) - 1, for an x that is far from overflow and underflow.
template <class T>
T moderate_expm1(T x) {
  const ExpParts<T> parts(x, exponent_bias<T>);
  const T scale = power_of_two<T>(parts.exponent);
  return multiply_add(parts.excess, scale, scale - 1);
}

/// Past this, 1 is lost in rounding beside exp(x).
template <class T>
constexpr T saturation = per_type<T>(20.0F, 40.0);

}  // namespace detail

template <detail::Arithmetic T>
auto exp(T x) {
  return detail::scaled_exp<detail::Real<T>>(x);
}

template <detail::Arithmetic T>
auto expm1(T value) {
  using R = detail::Real<T>;
  const R x = value;
  const R moderate = detail::moderate_expm1(detail::at_least(x, -detail::saturation<R>));
  return x > detail::saturation<R> ? exp(x) : copysign(moderate, x);
}

template <detail::Arithmetic T>
auto tanh(T value) {
  using R = detail::Real<T>;
  const R grown = detail::moderate_expm1(detail::at_most(2 * fabs(value), detail::saturation<R>));
  return copysign(grown / (grown + 2), R(value));
}

template <detail::Arithmetic T>
auto sinh(T value) {
  using R = detail::Real<T>;
  const R x = fabs(value);
  const R grown = detail::moderate_expm1(x);
  const R moderate = (grown + grown / (grown + 1)) / 2;
  return copysign(x > detail::saturation<R> ? detail::scaled_exp<R>(x, 0, -1) : moderate, R(value));
}

template <detail::Arithmetic T>
auto cosh(T x) {
  using R = detail::Real<T>;
  const R half = detail::scaled_exp<R>(fabs(x), 0, -1);
  return half + R(0.25) / half;
}

template <detail::Arithmetic T>
auto erf(T value) {
  using namespace detail;
  using R = Real<T>;
  const R a = at_most<R>(fabs(value), per_type<R>(4.0F, 6.0));
  const R near = multiply_add(a, polynomial(a * a, per_type<R>(erf_terms_f32, erf_terms_f64)), a);
  const R tail = polynomial((a - 2) / (a + 2), per_type<R>(erfc_terms_f32, erfc_terms_f64));
  return copysign(a < 1 ? near : multiply_add(-tail, exp(-a * a), R(1)), R(value));
}

}  // namespace kernary
