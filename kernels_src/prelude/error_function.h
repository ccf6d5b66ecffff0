// erf, erfc and the normal distribution.
//
// Wanted by: erf erfc normal_cdf
#pragma once

#include "exponential.h"

namespace kernary {

template <detail::Arithmetic T>
constexpr auto erf(T value) {
  using namespace detail;
  using R = Real<T>;
  const R a = at_most<R>(fabs(value), per_type<R>(4.0F, 6.0));
  const R near = multiply_add(a, polynomial(a * a, per_type<R>(erf_terms_f32, erf_terms_f64)), a);
  const R log_of_tail = polynomial(a - 1, per_type<R>(erfc_terms_f32, erfc_terms_f64));
  const R tail = moderate_exp2(log_of_tail, per_type<R>(exp2_terms_f32, exp2_terms_f64));
  return copysign(a < 1 ? near : 1 - tail, R(value));
}

template <detail::Arithmetic T>
constexpr auto erfc(T value) {
  using namespace detail;
  using R = Real<T>;
  const f64 a = at_most<f64>(fabs(value), 40);
  const f64 t = (a - 3.75) / (a + 3.75);
  const f64 scaled = is_same<R, f32> ? polynomial(t, short_scaled_erfc_terms_f64)
                                     : polynomial(t, scaled_erfc_terms_f64);
  const Sum square = is_same<R, f32> ? Sum{a * a, 0} : exact_product(a, a);
  const f64 tail = a == 0 ? 1 : scaled_exp(-square.high, square.low) * (scaled / (1 + 2 * a));
  return static_cast<R>(value < 0 ? 2 - tail : tail);
}

namespace detail {

/// (1 + erf(x / sqrt 2)) / 2. As in that formula, the error is small beside 1, not beside the
/// result.
constexpr f64 normal_cdf(f64 x) { return (1 + erf(x * 0x1.6a09e667f3bcdp-1)) / 2; }

constexpr f32 normal_cdf(f32 x) {
  // Beyond the range that it was fitted on, the polynomial goes on falling.
  const f32 log_of_tail = multiply_add(polynomial(abs(x), normal_tail_terms_f32), abs(x), -1.0F);
  const f32 tail = moderate_exp2(at_least(log_of_tail, -127.0F), exp2_terms_f32);
  return signbit(x) ? tail : 1 - tail;
}

}  // namespace detail
}  // namespace kernary

// clang-format off
KERNARY_SPELL(erf) KERNARY_SPELL(erfc)
    // clang-format on
