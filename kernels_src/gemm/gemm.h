// out(b, m, n) = bias(m, n) + the sum over k of left(b, m, k) * right(b, k, n).
#pragma once

/// A view with its last two axes swapped.
template <class View>
struct Turned {
  View view;

  static constexpr bool is_dense(int axis) { return View::is_dense(3 - axis); }
  auto operator()(i64 b, i64 k, i64 n) const { return view(b, n, k); }
  auto at(i64 b, i64 k, i64 n) const { return view.at(b, n, k); }
};

template <class View>
Turned<View> turned(View view) {
  return {view};
}

struct NoBias {};

template <class T>
T with_bias(T sum, NoBias, i64, i64) {
  return sum;
}
template <class T, class View>
T with_bias(T sum, Optional<View> bias, i64 m, i64 n) {
  return bias ? static_cast<T>(sum + (*bias)(m, n)) : sum;
}

template <class T>
T add_product(T sum, T a, T b) {
  if constexpr (is_floating<T>) {
    return detail::multiply_add(a, b, sum);
  } else {
    return sum + a * b;
  }
}

#ifdef KERNARY_CUDA
#include "cuda.h"
#else
#include "cpu.h"
#endif
