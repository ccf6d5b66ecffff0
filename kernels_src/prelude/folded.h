// What the machines have instructions for, in forms that a compiler can evaluate. These make every
// maths function a constant expression, as `static const float c = sqrtf(2)` needs.
#pragma once

#include "types.h"

namespace kernary::detail::folded {

constexpr u64 sign_bit = u64{1} << 63;

constexpr f64 abs(f64 x) { return bit_cast<f64>(bit_cast<u64>(x) & ~sign_bit); }
constexpr f64 copysign(f64 x, f64 sign) {
  return bit_cast<f64>(bit_cast<u64>(abs(x)) | (bit_cast<u64>(sign) & sign_bit));
}
constexpr f64 trunc(f64 x) { return abs(x) < 0x1p52 ? copysign(f64(i64(x)), x) : x; }
constexpr f64 floor(f64 x) { return x < trunc(x) ? trunc(x) - 1 : trunc(x); }
constexpr f64 ceil(f64 x) { return -floor(-x); }
constexpr f64 rint(f64 x) { return abs(x) < 0x1p52 ? copysign(abs(x) + 0x1p52 - 0x1p52, x) : x; }

/// Rarely, the last bit differs from the instruction's.
constexpr f64 fma(f64 a, f64 b, f64 c) {
  const f64 product = a * b;
  const f64 sum = product + c;
  if (!(abs(sum) < highest<f64>) || product == 0) return sum;
  const f64 a1 = bit_cast<f64>(bit_cast<u64>(a) >> 27 << 27);
  const f64 b1 = bit_cast<f64>(bit_cast<u64>(b) >> 27 << 27);
  const f64 lost = ((a1 * b1 - product) + a1 * (b - b1) + (a - a1) * b1) + (a - a1) * (b - b1);
  const f64 c_part = sum - product;
  return sum + (((product - (sum - c_part)) + (c - c_part)) + lost);
}

constexpr f64 sqrt(f64 x) {
  if (x < 0) return bit_cast<f32>(0x7FC0'0000);
  if (x == 0 || !(x < highest<f64>)) return x;
  // Near 1, the last step's residue can neither overflow nor underflow.
  if (x < 0x1p-400) return sqrt(x * 0x1p600) * 0x1p-300;
  if (x > 0x1p400) return sqrt(x * 0x1p-600) * 0x1p300;
  f64 root = bit_cast<f64>((bit_cast<u64>(x) + bit_cast<u64>(1.0)) / 2);
  for (int step = 0; step < 5; ++step) root = (root + x / root) / 2;
  return root + fma(-root, root, x) / (2 * root);
}

}  // namespace kernary::detail::folded

/// Starts the body of a machine's function.
#define KERNARY_FOLD(call) \
  if (__builtin_is_constant_evaluated()) return folded::call
