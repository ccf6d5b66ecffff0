// The gamma function and its logarithm. Both dtypes are computed in f64.
//
// A small argument is moved to near 2 by gamma(x + 1) = x gamma(x), a large one takes Stirling's
// series, and a negative one is reflected.
//
// Wanted by: lgamma tgamma
#pragma once

#include "logarithm.h"

namespace kernary {
namespace detail {

struct GammaParts {
  bool is_reflected;
  f64 x;  ///< The argument, or its negative if that is reflected.
  bool is_large;
  /// Unless it is large, gamma(x) is exp(`near_two`) times `factor`, or over it if it `divides`.
  f64 near_two;
  f64 factor;
  bool divides;

  constexpr explicit GammaParts(f64 given)
      : is_reflected(given < -0.75), x(is_reflected ? -given : given), is_large(x > 8.5) {
    const f64 whole = x < 0.25 ? 0 : x < 1.25 ? 1 : max(rint(x), 2.0);
    const f64 t = is_large ? 0 : x - whole;
    near_two = t * polynomial(t, log_gamma_terms_f64);
    divides = whole < 2;
    factor = abs(x) < 0x1p-60 ? x : whole == 0 ? x * (1 + x) : whole == 1 ? x : 1;
#pragma unroll
    for (int i = 2; i < 8; ++i) factor *= i < whole ? t + i : 1;
  }

  /// What Stirling's series adds to (x - 1/2) log(x) - x.
  constexpr f64 series() const {
    constexpr f64 log_of_root_of_two_pi = 0x1.d67f1c864beb5p-1;
    const f64 inverse = 1 / x;
    return multiply_add(inverse, polynomial(inverse * inverse, stirling_terms_f64),
                        log_of_root_of_two_pi);
  }

  /// 1 / (gamma(x) gamma(-x)), which is 0 at a pole.
  constexpr f64 reflection() const {
    const f64 whole = rint(x);
    const f64 rest = x - whole;
    const f64 sine = rest * polynomial(rest * rest, sin_pi_terms_f64);
    return rint(whole / 2) == whole / 2 ? -x * sine : x * sine;
  }
};

}  // namespace detail

template <detail::Arithmetic T>
constexpr auto lgamma(T value) {
  using namespace detail;
  const GammaParts parts(value);
  const f64 logarithm = log(parts.is_large ? parts.x : abs(parts.factor));
  f64 result = parts.is_large ? multiply_add(parts.x - 0.5, logarithm - 1, parts.series() - 0.5)
                              : parts.near_two + (parts.divides ? -logarithm : logarithm);
  if (parts.is_reflected) {
    result = rint(parts.x) == parts.x ? infinity<f64> : -log(abs(parts.reflection())) - result;
  }
  return static_cast<Real<T>>(result);
}

template <detail::Arithmetic T>
constexpr auto tgamma(T value) {
  using namespace detail;
  using R = Real<T>;
  const GammaParts parts(value);
  Sum logarithm = {parts.near_two, 0};
  if (parts.is_large) {
    const f64 x = at_most(parts.x, 1000.0);
    const Sum log_x = precise_log(x);
    const Sum product = exact_product(x - 0.5, log_x.high);
    const Sum lead = exact_sum(product.high, -x);
    logarithm =
        exact_sum(lead.high, parts.series() + (lead.low + product.low + (x - 0.5) * log_x.low));
  }
  // As two factors, because gamma(x) can overflow where gamma(-x) is not yet 0.
  const f64 root = scaled_exp(logarithm.high / 2, -logarithm.low / 2);
  const f64 other = parts.is_large  ? root
                    : parts.divides ? root / parts.factor
                                    : root * parts.factor;
  const bool is_whole = rint(parts.x) == parts.x;
  if (parts.is_reflected) {
    return is_whole ? not_a_number<R> : static_cast<R>(1 / (parts.reflection() * other) / root);
  }
  // Small factorials are exact.
  return static_cast<R>(is_whole && parts.x < 19 ? rint(root * other) : root * other);
}

}  // namespace kernary

// clang-format off
KERNARY_SPELL(lgamma) KERNARY_SPELL(tgamma)
    // clang-format on
