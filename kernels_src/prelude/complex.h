// Complex numbers: what c64 and c128 elements are inside a body.
#pragma once

#include "arithmetic.h"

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

}  // namespace kernary

// clang-format off
KERNARY_STD(abs) KERNARY_STD(conj) KERNARY_STD(isnan)
    // clang-format on
