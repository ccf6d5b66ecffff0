// Small helpers of the GEMM library, which the other ops on images share.
#pragma once

constexpr i64 ceil_div(i64 count, i64 part) { return (count + part - 1) / part; }

/// The indices from `first` up to `last`.
struct Span {
  i64 first;
  i64 last;

  i64 size() const { return last - first; }
};

/// Runs `step(i)` for each i below `count`, in vectors of T on a CPU. The steps must be
/// independent.
template <class T>
void each_element(i64 count, auto step) {
#ifdef KERNARY_CPU
  if constexpr (!is_complex<T>) return detail::in_lanes<vector_lanes<T>>(count, step);
#endif
  for (i64 i = 0; i < count; ++i) step(i);
}

template <class T>
T add_product(T sum, T a, T b) {
  if constexpr (is_floating<T>) {
    return detail::multiply_add(a, b, sum);
  } else {
    return sum + a * b;
  }
}

struct NoBias {};

template <class T, class... Indices>
T with_bias(T sum, NoBias, Indices...) {
  return sum;
}
template <class T, class View, class... Indices>
T with_bias(T sum, Optional<View> bias, Indices... indices) {
  return bias ? static_cast<T>(sum + (*bias)(indices...)) : sum;
}
