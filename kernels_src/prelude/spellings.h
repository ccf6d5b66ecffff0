// The names that C, C++ and CUDA authors expect: exp, expf, std::exp and ::exp are one function.
//
// Kernel files are compiled inside the namespace `kernary`, so its `std` hides the real one, and
// passes on to it the names that it lacks. The driver reads the uses of these macros to learn which
// names need no library.
#pragma once

#include "floats.h"

namespace std {}  // namespace std
namespace kernary::std {
using namespace ::std;
}

#define KERNARY_STD(name)  \
  namespace kernary::std { \
  using kernary::name;     \
  }                        \
  KERNARY_GLOBAL(name)

#define KERNARY_SPELL(name)               \
  namespace kernary {                     \
  template <class... T>                   \
  constexpr auto name##f(T... x) {        \
    return name(detail::Single<T>(x)...); \
  }                                       \
  }                                       \
  KERNARY_STD(name) KERNARY_STD(name##f)

namespace kernary::detail {

/// An argument of a function such as `frexpf`.
template <class T>
using Single = If<is_same<T, f32*> || is_same<T, int*>, T, f32>;

}  // namespace kernary::detail
