// How numbers reach a scalar body, and how its results come back.
#pragma once

#include "../../prelude/element.h"

namespace kernary {

/// What the body of an op with several results returns.
template <class... T>
  requires((detail::Arithmetic<T> || is_complex<T>) && ...)
auto results(T... values) {
  return detail::together(values...);
}

namespace detail {

template <class T>
constexpr int result_count = 1;
template <class First, class Rest>
constexpr int result_count<Together<First, Rest>> = 1 + result_count<Rest>;

template <int count, class Results>
Results as_results(Results all) {
  static_assert(result_count<Results> == count,
                "the body must return results(...), with one value for each declared result");
  return all;
}

template <int index, class Results>
auto result(Results all) {
  if constexpr (result_count<Results> == 1) {
    return all;
  } else if constexpr (index == 0) {
    return all.first;
  } else {
    return result<index - 1>(all.rest);
  }
}

/// The number that a call gives for a `Scalar`, before any rounding.
struct GivenNumber {
  f64 real;
  i64 integer;  ///< Exact if the number is an integer, and else 0.

  GivenNumber(f64 as_real, i64 as_integer) : real(as_real), integer(as_integer) {}
  template <Arithmetic T>
  GivenNumber(T value) : real(value), integer(is_integer<T> ? static_cast<i64>(value) : 0) {}
  // Else x86-64 would pass it in registers as a pair, which hides the two values from the
  // optimiser.
  GivenNumber(const GivenNumber& other) : real(other.real), integer(other.integer) {}

  i64 whole() const { return static_cast<f64>(integer) == real ? integer : cast<i64>(real); }
};

// Stand-ins for an argument, which find out what type its parameter has.
template <class Except>
struct AnyInteger {
  template <class T>
    requires(is_integer<T> && !is_same<T, bool> && !is_same<T, Except>)
  operator T() const;
};
template <class Except>
struct OnlyDouble {
  template <class T>
    requires(is_same<T, f64> && !is_same<T, Except>)
  operator T() const;
};

template <class Probe, class Argument>
concept Accepts = requires(Probe probe, Argument argument) { probe(argument); };

/// The argument for a `Scalar` parameter. It is rounded to `Used`, unless the parameter is declared
/// as an integer or a double. The two lambdas accept what the parameter does: `Braced` passes it
/// in braces, from which no template argument is deduced, and `Plain` as it is.
template <class Used, class Braced, class Plain>
auto scalar_argument(GivenNumber given, Braced, Plain) {
  if constexpr (requires { requires Accepts<Braced, AnyInteger<Used>> && Accepts<Plain, i64>; }) {
    return given.whole();
  } else if constexpr (requires {
                         requires Accepts<Braced, OnlyDouble<Used>> && Accepts<Plain, f64>;
                       }) {
    return given.real;
  } else if constexpr (is_integer<Used>) {
    return cast<Used>(given.integer);
  } else {
    return cast<Used>(given.real);
  }
}

}  // namespace detail
}  // namespace kernary
