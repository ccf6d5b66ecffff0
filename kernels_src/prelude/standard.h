// The types and constants of the standard library that a kernel has without including anything.
//
// Wanted by: std int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t size_t ptrdiff_t
// intptr_t uintptr_t memcpy memset INFINITY NAN M_E M_LOG2E M_LN2 M_LN10 M_PI M_PI_2 M_2_PI
// M_2_SQRTPI M_SQRT2 M_SQRT1_2 assert
#pragma once

#include "complex.h"

namespace kernary {

using int8_t = i8;
using int16_t = i16;
using int32_t = i32;
using int64_t = i64;
using uint8_t = u8;
using uint16_t = u16;
using uint32_t = u32;
using uint64_t = u64;
using size_t = u64;
using ptrdiff_t = i64;
using intptr_t = i64;
using uintptr_t = u64;

#ifdef __CUDACC_RTC__
using ::memcpy;
using ::memset;
#else
inline void* memcpy(void* to, const void* from, u64 bytes) {
  return __builtin_memcpy(to, from, bytes);
}
inline void* memset(void* to, int byte, u64 bytes) { return __builtin_memset(to, byte, bytes); }
#endif

// Apart, so that the names reach `std` and no other namespace.
namespace standard {

template <class T>
using complex = Complex<T>;
template <class A, class B>
constexpr bool is_same_v = is_same<A, B>;
template <class T>
constexpr bool is_floating_point_v =
    is_floating<T> || is_same<T, const f32> || is_same<T, const f64>;
template <class T>
constexpr bool is_integral_v = is_integer<T> && !__is_enum(T) && !__is_class(T);
template <class T>
constexpr bool is_signed_v = requires { requires T(-1) < T(0); };

template <class T>
struct numeric_limits {
 private:
  static constexpr bool is_real = is_floating_point_v<T>;
  template <class Result = T>
  static constexpr Result of_float(auto single, auto wide) {
    return !is_real ? Result() : sizeof(T) == 4 ? Result(single) : Result(wide);
  }

 public:
  static constexpr bool is_specialized = is_real || is_integral_v<T>;
  static constexpr bool is_signed = is_signed_v<T>, is_integer = is_integral_v<T>;
  static constexpr bool is_exact = is_integer, is_bounded = is_specialized;
  static constexpr bool is_iec559 = is_real, has_infinity = is_real, has_quiet_NaN = is_real;
  static constexpr int radix = 2;
  static constexpr int digits = is_real            ? of_float<int>(24, 53)
                                : is_same<T, bool> ? 1
                                                   : 8 * sizeof(T) - is_signed;
  static constexpr int digits10 = (digits - is_real) * 30103 / 100000;
  static constexpr int max_digits10 = of_float<int>(9, 17);
  static constexpr int min_exponent = of_float<int>(-125, -1021),
                       max_exponent = of_float<int>(128, 1024);
  static constexpr int min_exponent10 = of_float<int>(-37, -307),
                       max_exponent10 = of_float<int>(38, 308);

  static constexpr T max() {
    static_assert(is_specialized, "numeric_limits knows only the built-in numbers");
    return is_real ? of_float(0x1.fffffep127F, 0x1.fffffffffffffp1023)
                   : T(~u64{0} >> (64 - digits));
  }
  static constexpr T lowest() { return is_real ? -max() : is_signed ? -max() - 1 : 0; }
  static constexpr T min() { return is_real ? of_float(0x1p-126F, 0x1p-1022) : lowest(); }
  static constexpr T denorm_min() { return of_float(0x1p-149F, 0x1p-1074); }
  static constexpr T epsilon() { return of_float(0x1p-23F, 0x1p-52); }
  static constexpr T round_error() { return of_float(0.5F, 0.5); }
  static constexpr T infinity() { return of_float(detail::infinity<f32>, detail::infinity<f64>); }
  static constexpr T quiet_NaN() {
    return of_float(detail::not_a_number<f32>, detail::not_a_number<f64>);
  }
};

}  // namespace standard
}  // namespace kernary

// clang-format off
KERNARY_STD(int8_t) KERNARY_STD(int16_t) KERNARY_STD(int32_t) KERNARY_STD(int64_t)
KERNARY_STD(uint8_t) KERNARY_STD(uint16_t) KERNARY_STD(uint32_t) KERNARY_STD(uint64_t)
KERNARY_STD(size_t) KERNARY_STD(ptrdiff_t) KERNARY_STD(intptr_t) KERNARY_STD(uintptr_t)
KERNARY_STD(memcpy) KERNARY_STD(memset)
#define KERNARY_ONLY_STD(name) namespace kernary::std { using standard::name; }
KERNARY_ONLY_STD(complex) KERNARY_ONLY_STD(is_same_v) KERNARY_ONLY_STD(is_floating_point_v)
KERNARY_ONLY_STD(is_integral_v) KERNARY_ONLY_STD(is_signed_v) KERNARY_ONLY_STD(numeric_limits)
// clang-format on

#define INFINITY (::kernary::detail::infinity<float>)
#define NAN (::kernary::detail::not_a_number<float>)
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476

// NDEBUG may be defined after this, so each use looks whether that name still stands for itself.
#define KERNARY_TEXT(...) #__VA_ARGS__
#define KERNARY_EXPANDED_TEXT(...) KERNARY_TEXT(__VA_ARGS__)
#undef assert
#define assert(...)                        \
  (KERNARY_EXPANDED_TEXT(NDEBUG)[0] != 'N' \
       ? void()                            \
       : KERNARY_ASSERT(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__))
