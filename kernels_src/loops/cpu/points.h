// The loop of a general op. A unit of work is one point.
#pragma once

#include "../common/view.h"
#include "lanes.h"

namespace kernary::detail {

/// The worker knows this name, and tells the optimiser that the memory stays the same.
template <class T>
T load_unchanging(const char* address) {
  return reinterpret_cast<const machine::Unaligned<T>*>(address)->value;
}

template <class E, bool is_unchanging>
auto read_element(const char* address) {
  // Indices are what it pays to take out of a loop.
  using Value = decltype(E::read(address));
  if constexpr (is_unchanging && is_integer<Value>) {
    const auto bits = load_unchanging<If<is_same<Value, bool>, u8, Value>>(address);
    return E::read(reinterpret_cast<const char*>(&bits));
  } else {
    return E::read(address);
  }
}

template <class E, class Value>
void write_element(char* address, Value value) {
  E::write(address, value);
}

template <class E, bool is_unchanging>
void copy_bits(char* to, const char* from) {
  using Word = If<E::bytes == 1, u8, If<E::bytes == 2, u16, If<E::bytes == 4, u32, u64>>>;
  store(to, load<Word>(from));
  if constexpr (E::bytes == 16) store(to + 8, load<Word>(from + 8));
}

/// Nothing is assumed about what the points touch, so any body is safe.
template <int rank, class Run>
void each_point(const i64* extents, i64 begin, i64 end, Run run) {
  Odometer<rank> at = odometer<rank>(extents);
  at.seek(begin);
  each_line(at, end - begin, end, [&](i64 count) {
    Odometer<rank> point = at;
    for (i64 i = 0; i < count; ++i) {
      point.index[0] = at.index[0] + i;
      run(point.index);
    }
  });
}

}  // namespace kernary::detail

namespace kernary {

/// The lanes of one vector register.
template <class T>
constexpr int vector_lanes = detail::vector_bytes / sizeof(T);
template <class T>
using Vector = T __attribute__((ext_vector_type(vector_lanes<T>)));

/// The vector of `value(lane)`, in one load if those are neighbours in a view.
template <class T, class Value>
Vector<T> make_vector(Value value) {
  T lanes[vector_lanes<T>];
  detail::in_lanes<vector_lanes<T>>(vector_lanes<T>, [&](i64 lane) { lanes[lane] = value(lane); });
  return __builtin_bit_cast(Vector<T>, lanes);
}

}  // namespace kernary
