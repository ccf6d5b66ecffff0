// a * b + c with one rounding, also on x86-64-v2, which has no instruction for it.
//
// Wanted by: fma
#pragma once

#include "arithmetic.h"

namespace kernary {
namespace detail {

#ifdef KERNARY_LACKS_FMA

/// The product is exact as a double. The sum is rounded to the neighbour whose last bit is odd,
/// which keeps the second rounding from mistaking it for a tie.
constexpr f32 fused_multiply_add(f32 a, f32 b, f32 c) {
  const Sum sum = exact_sum(f64{a} * b, c);
  const u64 bits = bit_cast<u64>(sum.high);
  const u64 toward_zero = bits - (signbit(sum.low) != signbit(sum.high) ? 1 : 0);
  return static_cast<f32>(abs(sum.low) > 0 ? bit_cast<f64>(toward_zero | 1) : sum.high);
}

/// digits * 2^exponent. The last digit is set if any that were shifted out were.
struct WideFloat {
  unsigned __int128 digits;
  i64 exponent;

  constexpr WideFloat with_exponent(i64 wanted) const {
    if (wanted <= exponent) return {digits << (exponent - wanted), wanted};
    const i64 shift = min(wanted - exponent, i64{127});
    return {digits >> shift | (digits >> shift << shift != digits ? 1 : 0), wanted};
  }

  /// The digits must not be 0. They are cut to 63, and the conversion of that integer rounds.
  constexpr f64 rounded(bool negative) const {
    const auto high = static_cast<u64>(digits >> 64);
    const int length = high != 0 ? 128 - __builtin_clzl(high) : 64 - __builtin_clzl(digits);
    const i64 scale = max(exponent + length - 1, i64{-1022});
    const auto kept = static_cast<i64>(with_exponent(scale - 62).digits);
    // A subnormal result borrows a leading 1, so that it rounds at the right digit.
    const i64 borrowed = ~kept & i64{1} << 62;
    const i64 sign = negative ? -1 : 1;
    const f64 fraction = (f64(sign * (kept + borrowed)) - f64(sign * borrowed)) * 0x1p-62;
    const i64 half = min(scale, i64{2000}) >> 1;
    return copysign(fraction, f64(sign)) * power_of_two<f64>(1023 + half) *
           power_of_two<f64>(1023 + min(scale, i64{2000}) - half);
  }
};

/// In integers, which hold the whole product.
constexpr f64 fused_multiply_add(f64 a, f64 b, f64 c) {
  if (!isfinite(a) || !isfinite(b) || a == 0 || b == 0) return a * b + c;
  if (!isfinite(c)) return c;
  if (c == 0) return a * b;
  using Wide = unsigned __int128;
  const Digits x(a);
  const Digits y(b);
  const Digits z(c);
  // Both start at bit 124 or so. One then loses digits only if it is too small to cancel the other.
  const i64 exponent = max(x.exponent + y.exponent - 20, z.exponent - 72);
  const Wide product =
      WideFloat{Wide{x.bits} * y.bits, x.exponent + y.exponent}.with_exponent(exponent).digits;
  const Wide addend = WideFloat{z.bits, z.exponent}.with_exponent(exponent).digits;
  const bool negative = signbit(a) != signbit(b);
  if (negative == signbit(c)) return WideFloat{product + addend, exponent}.rounded(negative);
  if (product == addend) return a * b + c;
  if (product > addend) return WideFloat{product - addend, exponent}.rounded(negative);
  return WideFloat{addend - product, exponent}.rounded(!negative);
}

#else

template <class T>
constexpr T fused_multiply_add(T a, T b, T c) {
  return machine::fma(a, b, c);
}

#endif

}  // namespace detail

template <detail::Arithmetic A, detail::Arithmetic B, detail::Arithmetic C>
constexpr auto fma(A a, B b, C c) {
  using R = detail::Real<A, B, C>;
  return detail::fused_multiply_add(R(a), R(b), R(c));
}

}  // namespace kernary

// clang-format off
KERNARY_SPELL(fma)
// clang-format on
