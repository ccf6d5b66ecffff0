// Elementary functions of complex numbers, with the branch cuts and limits of C's.
//
// Wanted by: c64 c128 Complex complex
#pragma once

#include "complex.h"
#include "inverses.h"
#include "trigonometry.h"

namespace kernary {
namespace detail {

/// cosh(x) and sinh(x), each times a factor whose product may be finite where they are not.
template <class T>
struct Hyperbolic {
  T cosine;
  T sine;
  T scale;

  explicit Hyperbolic(T x) {
    const bool large = abs(x) > 80;
    const T moderate = large ? x / 2 : x;
    cosine = cosh(moderate);
    sine = sinh(moderate);
    scale = large ? 2 * cosine : 1;
  }

  /// A factor of 0 wins over infinity and NaN.
  T cosh_times(T factor) const { return factor == 0 ? factor : cosine * factor * scale; }
  T sinh_times(T factor) const {
    return factor == 0 ? factor * copysign(T(1), sine)
           : sine == 0 ? sine * copysign(T(1), factor)
                       : sine * factor * scale;
  }
};

/// log|z|. If `near_one`, it comes from `excess`, which is |z|^2 - 1.
template <class T>
T log_of_modulus(Complex<T> z, bool near_one, T excess) {
  const T larger = fmax(abs(z.re), abs(z.im));
  const T ratio = (abs(z.re) < abs(z.im)    ? z.re
                   : abs(z.im) <= abs(z.re) ? z.im
                                            : z.re + z.im) /
                  larger;
  const T rest = larger == 0 && !isnan(z) ? 0 : ratio * ratio;
  const T result = log(near_one ? 1 : larger) + log1p(near_one ? excess : rest) / 2;
  return isinf(larger) ? larger : result;
}

/// What C makes of a product whose plain formula gives two NaNs: infinite, if a factor is.
template <class T>
Complex<T> infinite_product(Complex<T> a, Complex<T> b) {
  const auto direction = [](Complex<T> z) {
    const bool is_infinite = isinf(z.re) || isinf(z.im);
    const auto part = [=](T x) { return is_infinite || isnan(x) ? copysign(T(isinf(x)), x) : x; };
    return Complex<T>(part(z.re), part(z.im));
  };
  const Complex<T> product = direction(a) * direction(b);
  const bool is_infinite = isinf(a.re) || isinf(a.im) || isinf(b.re) || isinf(b.im);
  const T scale = is_infinite ? infinity<T> : not_a_number<T>;
  return {product.re * scale, product.im * scale};
}

}  // namespace detail

template <class T>
Complex<T> exp(Complex<T> z) {
  // In two factors, because exp(re) can overflow where its product with a cosine does not.
  const bool large = z.re > 80;
  const T first = exp(large ? z.re / 2 : z.re);
  const T second = large ? first : 1;
  const detail::SineAndCosine<T> turn(z.im);
  if (isinf(z.re) && !isfinite(z.im)) return {first, z.re < 0 ? 0 : detail::not_a_number<T>};
  return {first * turn.cosine * second, z.im == 0 ? z.im : first * turn.sine * second};
}

template <class T>
Complex<T> sqrt(Complex<T> z) {
  if (isinf(z.im)) return {detail::infinity<T>, z.im};
  // An even power of two keeps the sum below in range, and its root is exact.
  const T root_scale = max(abs(z.re), abs(z.im)) > 1 ? T(0.5) : T(0x1p30);
  const T re = z.re * (root_scale * root_scale);
  const T im = z.im * (root_scale * root_scale);
  const T larger = sqrt((abs(re) + hypot(re, im)) / 2) / root_scale;
  const T smaller = larger == 0 ? 0 : abs(z.im) / (2 * larger);
  return {z.re >= 0 ? larger : smaller, copysign(z.re >= 0 ? smaller : larger, z.im)};
}

template <class T>
Complex<T> tanh(Complex<T> z) {
  const detail::SineAndCosine<T> turn(z.im);
  if (abs(z.re) > detail::saturation<T>) {
    const T fading = 4 * turn.sine * turn.cosine * exp(-2 * abs(z.re));
    return {copysign(T(1), z.re), isfinite(z.im) ? fading : 0};
  }
  const T s = sinh(z.re);
  const T divisor = s * s + turn.cosine * turn.cosine;
  return {z.re == 0 ? z.re : s * sqrt(1 + s * s) / divisor,
          z.im == 0 ? z.im : turn.sine * turn.cosine / divisor};
}

template <class T>
Complex<T> rsqrt(Complex<T> z) {
  return T(1) / sqrt(z);
}

template <class T>
Complex<T> expm1(Complex<T> z) {
  const detail::SineAndCosine<T> turn(z.im);
  // 1 - cos(im), in a form that does not cancel.
  const T versine = turn.cosine > 0 ? turn.sine * turn.sine / (1 + turn.cosine) : 1 - turn.cosine;
  return {expm1(z.re) * turn.cosine - versine, exp(z.re) * turn.sine};
}

template <class T>
Complex<T> log(Complex<T> z) {
  const T larger = max(abs(z.re), abs(z.im));
  const T smaller = min(abs(z.im), abs(z.re));
  const T excess = detail::multiply_add(larger - 1, larger + 1, smaller * smaller);
  return {detail::log_of_modulus(z, abs(excess) < T(0.5), excess), atan2(z.im, z.re)};
}

template <class T>
Complex<T> log1p(Complex<T> z) {
  const Complex<T> sum(1 + z.re, z.im);
  const T excess = detail::multiply_add(z.re, 2 + z.re, z.im * z.im);
  return {detail::log_of_modulus(sum, abs(excess) < T(0.5), excess), atan2(sum.im, sum.re)};
}

template <class T>
Complex<T> pow(Complex<T> base, Complex<T> power) {
  // The product magnifies the logarithm's error, so a c64's is rounded just once.
  const c128 wide = log(c128(base.re, base.im));
  const Complex<T> logarithm(wide.re, wide.im);
  const Complex<T> product = power * logarithm;
  return exp(isnan(product.re) && isnan(product.im) ? detail::infinite_product(power, logarithm)
                                                    : product);
}

template <class T>
Complex<T> sin(Complex<T> z) {
  const detail::SineAndCosine<T> turn(z.re);
  const detail::Hyperbolic<T> growth(z.im);
  if (isinf(z.im) && !isfinite(z.re)) return {detail::not_a_number<T>, detail::infinity<T>};
  return {growth.cosh_times(turn.sine), growth.sinh_times(turn.cosine)};
}

template <class T>
Complex<T> cos(Complex<T> z) {
  const detail::SineAndCosine<T> turn(z.re);
  const detail::Hyperbolic<T> growth(z.im);
  if (isinf(z.im) && !isfinite(z.re)) return {detail::infinity<T>, detail::not_a_number<T>};
  return {growth.cosh_times(turn.cosine), -growth.sinh_times(turn.sine)};
}

}  // namespace kernary

// clang-format off
KERNARY_STD(cos) KERNARY_STD(exp) KERNARY_STD(expm1) KERNARY_STD(log) KERNARY_STD(log1p)
KERNARY_STD(pow) KERNARY_STD(rsqrt) KERNARY_STD(sin) KERNARY_STD(sqrt) KERNARY_STD(tanh)
    // clang-format on
