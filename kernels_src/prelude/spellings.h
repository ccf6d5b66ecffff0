// The names that C, C++ and CUDA authors expect: exp, expf and std::exp are one function.
#pragma once

#include "complex.h"
#include "logarithm.h"

#define KERNARY_SPELL(name)              \
  namespace kernary {                    \
  template <class... T>                  \
  f32 name##f(T... x) {                  \
    return name(static_cast<f32>(x)...); \
  }                                      \
  }                                      \
  namespace std {                        \
  using kernary::name, kernary::name##f; \
  }

// clang-format off
KERNARY_SPELL(ceil) KERNARY_SPELL(copysign) KERNARY_SPELL(cos) KERNARY_SPELL(cosh)
KERNARY_SPELL(erf) KERNARY_SPELL(exp) KERNARY_SPELL(exp2) KERNARY_SPELL(expm1) KERNARY_SPELL(fabs)
KERNARY_SPELL(floor) KERNARY_SPELL(fma) KERNARY_SPELL(fmax) KERNARY_SPELL(fmin) KERNARY_SPELL(fmod)
KERNARY_SPELL(hypot) KERNARY_SPELL(log) KERNARY_SPELL(log10) KERNARY_SPELL(log1p)
KERNARY_SPELL(log2) KERNARY_SPELL(pow) KERNARY_SPELL(rint) KERNARY_SPELL(round) KERNARY_SPELL(rsqrt)
KERNARY_SPELL(sin) KERNARY_SPELL(sinh) KERNARY_SPELL(sqrt) KERNARY_SPELL(tan) KERNARY_SPELL(tanh)
KERNARY_SPELL(trunc)
#undef KERNARY_SPELL

namespace std {
  // clang-format on

  using kernary::abs, kernary::clamp, kernary::conj, kernary::max, kernary::min;
  using kernary::isfinite, kernary::isinf, kernary::isnan, kernary::signbit;

  using int8_t = kernary::i8;
  using int16_t = kernary::i16;
  using int32_t = kernary::i32;
  using int64_t = kernary::i64;
  using uint8_t = kernary::u8;
  using uint16_t = kernary::u16;
  using uint32_t = kernary::u32;
  using uint64_t = kernary::u64;
  using size_t = __SIZE_TYPE__;
  using ptrdiff_t = __PTRDIFF_TYPE__;

  template <class T>
  using complex = kernary::Complex<T>;
  template <class A, class B>
  constexpr bool is_same_v = kernary::is_same<A, B>;
  template <class T>
  constexpr bool is_floating_point_v = kernary::is_floating<T>;
  template <class T>
  constexpr bool is_integral_v = kernary::is_integer<T>;
  template <class T>
  constexpr bool is_signed_v = __is_signed(T);

  template <class T>
  struct numeric_limits {
    static constexpr T max() {
      if constexpr (is_floating_point_v<T>) {
        return kernary::detail::per_type<T>(__FLT_MAX__, __DBL_MAX__);
      } else {
        return static_cast<T>(~uint64_t{0} >> (64 - 8 * sizeof(T) + is_signed_v<T>));
      }
    }
    static constexpr T lowest() {
      return is_floating_point_v<T> ? -max() : is_signed_v<T> ? -max() - 1 : 0;
    }
    static constexpr T min() {
      return is_floating_point_v<T> ? floating(__FLT_MIN__, __DBL_MIN__) : lowest();
    }
    static constexpr T epsilon() { return floating(__FLT_EPSILON__, __DBL_EPSILON__); }
    static constexpr T infinity() { return floating(__builtin_huge_valf(), __builtin_huge_val()); }
    static constexpr T quiet_NaN() { return floating(__builtin_nanf(""), __builtin_nan("")); }

   private:
    static constexpr T floating(float single, double wide) {
      return is_floating_point_v<T> ? static_cast<T>(kernary::detail::per_type<T>(single, wide))
                                    : 0;
    }
  };

}  // namespace std

using namespace kernary;
using std::int16_t, std::int32_t, std::int64_t, std::int8_t, std::ptrdiff_t, std::size_t;
using std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;

#define INFINITY __builtin_huge_valf()
#define NAN __builtin_nanf("")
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
