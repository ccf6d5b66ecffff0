// What the maths functions are built from. They have no loops or tables, so that they vectorise.
#pragma once

#include "types.h"

namespace kernary::detail {

template <class T>
using Bits = If<is_same<T, f32>, u32, u64>;
template <class T>
constexpr int fraction_bits = is_same<T, f32> ? 23 : 52;
template <class T>
constexpr int exponent_bias = is_same<T, f32> ? 127 : 1023;
template <class T>
constexpr T infinity = bit_cast<f32>(0x7F80'0000);
template <class T>
constexpr T not_a_number = bit_cast<f32>(0x7FC0'0000);
/// Adding this to an integer of moderate size leaves that integer in the low bits of the sum.
template <class T>
constexpr T integer_shifter = Bits<T>{3} << (fraction_bits<T> - 1);

/// What a maths function computes in: as in <cmath>, integers become doubles.
template <class... T>
using Real = If<is_floating<decltype((T() + ...))>, decltype((T() + ...)), f64>;

/// Not `long double`, which would silently lose range and digits.
template <class T>
concept Arithmetic = is_floating<T> || is_integer<T>;

/// The first constant for f32, and the second for f64.
template <class T, class Single, class Double>
constexpr const auto& per_type(const Single& single, const Double& wide) {
  if constexpr (is_same<T, f32>) {
    return single;
  } else {
    return wide;
  }
}

/// a * b + c, in one rounding where the target can.
template <class T>
constexpr T multiply_add(T a, T b, T c) {
  if constexpr (machine::has_fma) {
    return machine::fma(a, b, c);
  } else {
    return a * b + c;
  }
}

/// The integer nearest to x * factor, in any rounding mode.
template <class T>
struct NearestInteger {
  T value;
  Bits<T> bits;  ///< The low ones are `value + offset`.

  constexpr NearestInteger(T x, T factor, int offset = 0) {
    const T shifter = integer_shifter<T> + T(offset);
    if constexpr (machine::has_rounding_modes) {
      value = machine::rint(x * factor);
      bits = bit_cast<Bits<T>>(value + shifter);
    } else {
      // The addition itself rounds, and is faster than the instruction for that.
      const T shifted = multiply_add(x, factor, shifter);
      value = shifted - shifter;
      bits = bit_cast<Bits<T>>(shifted);
    }
  }
};

/// Highest power first. A constant `factor` multiplies the result at no cost.
template <class T, int count>
constexpr T polynomial(T x, const T (&terms)[count], T factor = 1) {
  // A long chain would keep a CPU waiting, so the even and the odd powers each get their own.
  constexpr int paired = machine::is_vectorised && count > 6 ? (count - 1) / 2 * 2 : 0;
  T sum = terms[0] * factor;
  if constexpr (paired != 0) {
    T other = terms[1] * factor;
#pragma unroll
    for (int i = 2; i < paired; i += 2) {
      sum = multiply_add(sum, x * x, terms[i] * factor);
      other = multiply_add(other, x * x, terms[i + 1] * factor);
    }
    sum = multiply_add(sum, x, other);
  }
#pragma unroll
  for (int i = paired != 0 ? paired : 1; i < count; ++i)
    sum = multiply_add(sum, x, terms[i] * factor);
  return sum;
}

/// These two pass a NaN in `x` through.
template <class T>
constexpr T at_most(T x, T limit) {
  return limit < x ? limit : x;
}
template <class T>
constexpr T at_least(T x, T limit) {
  return limit > x ? limit : x;
}

/// `value`, or a NaN if `source` is one. As a mask, it is cheaper than a choice between them.
template <class T>
constexpr T with_nan_of(T source, T value) {
  if constexpr (is_floating<T>) {
    return source != source ? bit_cast<T>(~Bits<T>{0}) : value;
  } else {
    return value;
  }
}

/// 2^(biased - exponent_bias). Bits of `biased` above the exponent and sign fields are ignored.
template <class T>
constexpr T power_of_two(Bits<T> biased) {
  return bit_cast<T>(biased << fraction_bits<T>);
}

/// The magnitude of a finite, nonzero double as digits * 2^exponent, where the digits are an
/// integer of 53 bits.
struct Digits {
  u64 bits;
  i64 exponent;

  constexpr explicit Digits(f64 x) {
    const bool subnormal = machine::abs(x) < 0x1p-1022;
    const u64 pattern = bit_cast<u64>(machine::abs(subnormal ? x * 0x1p60 : x));
    bits = pattern << 12 >> 12 | u64{1} << 52;
    exponent = static_cast<i64>(pattern >> 52) - (subnormal ? 1075 + 60 : 1075);
  }

  constexpr f64 as_double() const { return bit_cast<f64>(bits | bit_cast<u64>(0x1p52)); }
};

/// An unevaluated sum, for twice the precision of a double.
struct Sum {
  f64 high;
  f64 low;
};

constexpr Sum exact_sum(f64 a, f64 b) {
  const f64 sum = a + b;
  const f64 b_part = sum - a;
  return {sum, (a - (sum - b_part)) + (b - b_part)};
}

/// The leading `count` bits of x.
template <class T>
constexpr T upper_bits(T x, int count) {
  const int dropped = fraction_bits<T> + 1 - count;
  return bit_cast<T>(bit_cast<Bits<T>>(x) >> dropped << dropped);
}
constexpr f64 upper_half(f64 x) { return upper_bits(x, 26); }

constexpr Sum exact_product(f64 a, f64 b) {
  const f64 product = a * b;
  if constexpr (machine::has_fma) {
    return {product, multiply_add(a, b, -product)};
  } else {
    const f64 a1 = upper_half(a);
    const f64 b1 = upper_half(b);
    return {product, ((a1 * b1 - product) + a1 * (b - b1) + (a - a1) * b1) + (a - a1) * (b - b1)};
  }
}

}  // namespace kernary::detail
