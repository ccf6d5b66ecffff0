// The names that C, C++ and CUDA authors expect: exp, expf and std::exp are one function.
#pragma once

#include "complex_maths.h"
#include "division.h"
#include "error_function.h"
#include "fma.h"

// Kernel files are compiled inside this namespace, so its names, `std` among them, hide any that
// the compiler has built in.
namespace kernary {

#define KERNARY_SPELL(name)              \
  template <class... T>                  \
  f32 name##f(T... x) {                  \
    return name(static_cast<f32>(x)...); \
  }

// clang-format off
KERNARY_SPELL(ceil) KERNARY_SPELL(copysign) KERNARY_SPELL(cos) KERNARY_SPELL(cosh)
KERNARY_SPELL(erf) KERNARY_SPELL(exp) KERNARY_SPELL(exp2) KERNARY_SPELL(expm1) KERNARY_SPELL(fabs)
KERNARY_SPELL(floor) KERNARY_SPELL(fma) KERNARY_SPELL(fmax) KERNARY_SPELL(fmin) KERNARY_SPELL(fmod)
KERNARY_SPELL(hypot) KERNARY_SPELL(log) KERNARY_SPELL(log10) KERNARY_SPELL(log1p)
KERNARY_SPELL(log2) KERNARY_SPELL(pow) KERNARY_SPELL(rint) KERNARY_SPELL(round) KERNARY_SPELL(rsqrt)
KERNARY_SPELL(sin) KERNARY_SPELL(sinh) KERNARY_SPELL(sqrt) KERNARY_SPELL(tan) KERNARY_SPELL(tanh)
KERNARY_SPELL(trunc) KERNARY_SPELL(atan2)
#undef KERNARY_SPELL
;  // clang-format on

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

namespace std {

using namespace kernary;

template <class T>
using complex = Complex<T>;
template <class A, class B>
constexpr bool is_same_v = is_same<A, B>;
template <class T>
constexpr bool is_floating_point_v = is_floating<T>;
template <class T>
constexpr bool is_integral_v = is_integer<T>;
template <class T>
constexpr bool is_signed_v = T(-1) < T(0);

template <class T>
struct numeric_limits {
  static constexpr T max() {
    if constexpr (is_floating<T>) {
      return floating(0x1.fffffep127F, 0x1.fffffffffffffp1023);
    } else {
      return static_cast<T>(~u64{0} >> (64 - 8 * sizeof(T) + is_signed_v<T>));
    }
  }
  static constexpr T lowest() { return is_floating<T> ? -max() : is_signed_v<T> ? -max() - 1 : 0; }
  static constexpr T min() { return is_floating<T> ? floating(0x1p-126F, 0x1p-1022) : lowest(); }
  static constexpr T epsilon() { return floating(0x1p-23F, 0x1p-52); }
  static constexpr T infinity() { return floating(detail::infinity<f32>, detail::infinity<f64>); }
  static constexpr T quiet_NaN() {
    return floating(detail::not_a_number<f32>, detail::not_a_number<f64>);
  }

 private:
  static constexpr T floating(f32 single, f64 wide) {
    return is_floating<T> ? static_cast<T>(detail::per_type<T>(single, wide)) : 0;
  }
};

}  // namespace std
}  // namespace kernary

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
