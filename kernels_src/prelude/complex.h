// Complex numbers: what c64 and c128 elements are inside a body.
#pragma once

#include "exponential.h"
#include "trigonometry.h"

namespace kernary {

template <class T>
struct Complex {
  T re;
  T im;

  constexpr Complex(T real = 0, T imaginary = 0) : re(real), im(imaginary) {}
  // Written out, because a trivial one is passed as a packed vector, which stops the vectoriser.
  constexpr Complex(const Complex& other) : re(other.re), im(other.im) {}
  constexpr Complex& operator=(const Complex& other) {
    re = other.re;
    im = other.im;
    return *this;
  }

  constexpr T real() const { return re; }
  constexpr T imag() const { return im; }

  friend constexpr bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
  friend constexpr Complex operator-(Complex a) { return {-a.re, -a.im}; }
  friend constexpr Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend constexpr Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend constexpr Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }

  /// Smith's method, which divides through by the larger part of `b` to stay in range.
  friend Complex operator/(Complex a, Complex b) {
    const bool wide = abs(b.re) >= abs(b.im);
    const T larger = wide ? b.re : b.im;
    const T smaller = wide ? b.im : b.re;
    if (larger == 0 && smaller == 0) return {a.re / T(0), a.im / T(0)};
    const T ratio = smaller / larger;
    const T divisor = larger + smaller * ratio;
    return {(wide ? a.re + a.im * ratio : a.re * ratio + a.im) / divisor,
            (wide ? a.im - a.re * ratio : a.im * ratio - a.re) / divisor};
  }

  constexpr Complex& operator+=(Complex other) { return *this = *this + other; }
  constexpr Complex& operator-=(Complex other) { return *this = *this - other; }
  constexpr Complex& operator*=(Complex other) { return *this = *this * other; }
  Complex& operator/=(Complex other) { return *this = *this / other; }
};

using c64 = Complex<f32>;
using c128 = Complex<f64>;

template <class T>
Complex<T> conj(Complex<T> z) {
  return {z.re, -z.im};
}

template <class T>
T abs(Complex<T> z) {
  return hypot(z.re, z.im);
}

template <class T>
bool isnan(Complex<T> z) {
  return isnan(z.re) || isnan(z.im);
}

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

}  // namespace kernary
