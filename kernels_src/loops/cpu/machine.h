// The operations that the shared prelude needs of a CPU.
#pragma once

#include "../../prelude/folded.h"

#define KERNARY_GLOBAL(name) using kernary::name;

namespace kernary::detail::machine {

constexpr bool is_vectorised = true;
/// Whether the caller can choose how arithmetic rounds.
constexpr bool has_rounding_modes = true;
#if defined(__FMA__) || defined(__aarch64__)
constexpr bool has_fma = true;
#else
#define KERNARY_LACKS_FMA
constexpr bool has_fma = false;
#endif

template <class T>
constexpr T abs(T x) {
  KERNARY_FOLD(abs(x));
  return __builtin_elementwise_abs(x);
}
template <class T>
constexpr T ceil(T x) {
  KERNARY_FOLD(ceil(x));
  return __builtin_elementwise_ceil(x);
}
template <class T>
constexpr T floor(T x) {
  KERNARY_FOLD(floor(x));
  return __builtin_elementwise_floor(x);
}
/// To the nearest integer, whatever the thread's rounding mode is.
template <class T>
constexpr T rint(T x) {
  KERNARY_FOLD(rint(x));
  return __builtin_elementwise_roundeven(x);
}
template <class T>
constexpr T sqrt(T x) {
  KERNARY_FOLD(sqrt(x));
  return __builtin_elementwise_sqrt(x);
}
template <class T>
constexpr T trunc(T x) {
  KERNARY_FOLD(trunc(x));
  return __builtin_elementwise_trunc(x);
}
template <class T>
constexpr T copysign(T x, T sign) {
  KERNARY_FOLD(copysign(x, sign));
  return __builtin_elementwise_copysign(x, sign);
}
template <class T>
constexpr T fma(T a, T b, T c) {
  KERNARY_FOLD(fma(a, b, c));
  return __builtin_elementwise_fma(a, b, c);
}

#if defined(__F16C__) || defined(__aarch64__)
#define KERNARY_HAS_HALF_INSTRUCTIONS
inline u16 to_half(f32 value) { return bit_cast<u16>(static_cast<_Float16>(value)); }
inline f32 from_half(u16 bits) {
  // The mask changes nothing. It keeps LLVM from comparing and rounding in f16, lane by lane.
  return bit_cast<f32>(bit_cast<u32>(static_cast<f32>(bit_cast<_Float16>(bits))) & 0xFFFF'E000);
}
#endif

/// The worker turns a call of this into a report of the line, and the kernel goes on.
void report_assertion(i32 line) asm("kernary.assertion");
#define KERNARY_ASSERT(holds, text) \
  ((holds) ? void() : ::kernary::detail::machine::report_assertion(__LINE__))

#ifdef __AVX512F__
#define KERNARY_HAS_EXPONENT_INSTRUCTIONS
// The worker turns these into the instructions of the same names.
/// x * 2^n, rounded to nearest.
[[gnu::const]] f32 scaled(f32 x, f32 n) asm("kernary_scalef_f32");
[[gnu::const]] f64 scaled(f64 x, f64 n) asm("kernary_scalef_f64");
/// floor(log2(abs(x))), which is infinite for 0 and for infinity.
[[gnu::const]] f32 exponent_of(f32 x) asm("kernary_getexp_f32");
[[gnu::const]] f64 exponent_of(f64 x) asm("kernary_getexp_f64");
/// From 1 to 2. It is 1 for 0 and for infinity, and NaN for a negative x.
[[gnu::const]] f32 mantissa_of(f32 x) asm("kernary_getmant_f32");
[[gnu::const]] f64 mantissa_of(f64 x) asm("kernary_getmant_f64");
#endif

/// No pointer is assumed to be aligned, even to its element.
template <class T>
struct [[gnu::packed]] Unaligned {
  T value;
};

template <class T>
T load(const char* address) {
  return reinterpret_cast<const Unaligned<T>*>(address)->value;
}
template <class T>
void store(char* address, T value) {
  reinterpret_cast<Unaligned<T>*>(address)->value = value;
}

}  // namespace kernary::detail::machine
