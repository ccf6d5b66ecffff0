// log, and the functions made from it.
#pragma once

#include "exponential.h"

namespace kernary {
namespace detail {

/// Splits a positive, finite x into 2^exponent * (1 + excess), with 1 + excess within sqrt 2 of 1.
template <class T>
struct LogParts {
  T exponent;
  T excess;

  explicit LogParts(T x) {
    const bool subnormal = x < per_type<T>(0x1p-126F, 0x1p-1022);
    constexpr Bits<T> one = bit_cast<Bits<T>>(T(1));
    constexpr Bits<T> lowest = bit_cast<Bits<T>>(T(0x1.6a09e6p-1));
    const Bits<T> moved = bit_cast<Bits<T>>(subnormal ? x * T(0x1p60) : x) + (one - lowest);
    const auto biased = static_cast<i32>(moved >> fraction_bits<T>);
    exponent = T(biased) - (subnormal ? T(exponent_bias<T> + 60) : T(exponent_bias<T>));
    excess = bit_cast<T>((moved & ((Bits<T>{1} << fraction_bits<T>)-1)) + lowest) - 1;
  }

  /// log(1 + excess), from the series of 2 atanh(s).
  T log_of_rest() const {
    const T s = excess / (2 + excess);
    const T series = s * s * polynomial(s * s, per_type<T>(log_terms_f32, log_terms_f64));
    return multiply_add(s, series - excess, excess);
  }
};

/// `result` if x is positive and finite, else what every logarithm gives for x.
template <class T>
T with_log_limits(T x, T result) {
  const T limit = x == 0 ? -infinity<T> : x < 0 ? not_a_number<T> : x;
  return x > 0 && x < infinity<T> ? result : limit;
}

/// log(x) to about 64 bits, because pow magnifies its error by up to 2^10.
inline Sum precise_log(f64 x) {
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

}  // namespace detail

template <detail::Arithmetic T>
auto log(T x) {
  using namespace detail;
  using R = Real<T>;
  const LogParts<R> parts(x);
  const R low = multiply_add(parts.exponent, ln2_low<R>, parts.log_of_rest());
  return with_log_limits<R>(x, multiply_add(parts.exponent, ln2_high<R>, low));
}

template <detail::Arithmetic T>
auto log2(T x) {
  using namespace detail;
  using R = Real<T>;
  const LogParts<R> parts(x);
  return with_log_limits<R>(x, multiply_add(parts.log_of_rest(), R(log2_e), parts.exponent));
}

template <detail::Arithmetic T>
auto log10(T x) {
  return log(x) / detail::Real<T>(0x1.26bb1bbb55516p1);
}

template <detail::Arithmetic T>
auto log1p(T value) {
  using R = detail::Real<T>;
  const R x = value;
  const R sum = 1 + x;
  const R lost = sum > 0 && isfinite(sum) ? (x - (sum - 1)) / sum : 0;
  return x == 0 ? x : log(sum) + lost;
}

template <detail::Arithmetic A, detail::Arithmetic B>
auto pow(A base, B power) {
  using namespace detail;
  using R = Real<A, B>;
  const f64 x = R(base);
  const f64 y = R(power);
  R magnitude = 0;
  if constexpr (is_same<R, f32>) {
    magnitude = static_cast<R>(exp(y * log(abs(x))));
  } else {
    const Sum logarithm = precise_log(abs(x));
    const Sum product = exact_product(y, with_log_limits(abs(x), logarithm.high));
    const f64 low = abs(product.high) < 1000 ? product.low + y * logarithm.low : 0;
    magnitude = scaled_exp(product.high, -low);
  }
  const bool whole = trunc(y) == y;
  const bool odd = whole && trunc(y / 2) != y / 2;
  if (x == -1 && isinf(y)) magnitude = 1;
  if (x < 0 && isfinite(x) && !whole) magnitude = not_a_number<R>;
  if (x == 1 || y == 0) magnitude = 1;
  return odd && signbit(x) ? -magnitude : magnitude;
}

template <detail::Arithmetic T>
auto exp2(T value) {
  using namespace detail;
  using R = Real<T>;
  const f64 x = at_most(at_least<f64>(value, -1100), 1100.0);
  constexpr Sum ln2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
  const Sum product = exact_product(x, ln2.high);
  return static_cast<R>(scaled_exp(product.high, -(product.low + x * ln2.low)));
}

}  // namespace kernary
