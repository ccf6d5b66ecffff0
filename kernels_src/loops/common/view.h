// What the body of a general op is given.
#pragma once

#include "../../prelude/element.h"

/// The CPU compiler checks divisions for a zero divisor everywhere but in `detail`.
namespace kernary::trapping {

template <class T>
auto quotient(T dividend, T divisor) {
  return dividend / divisor;
}

}  // namespace kernary::trapping

namespace kernary::detail {

// Defined by each backend.
template <class E, bool is_unchanging>
auto read_element(const char* address);
template <class E, class Value>
void write_element(char* address, Value value);
template <class E, bool is_unchanging>
void copy_bits(char* to, const char* from);

// The kinds of axis.

struct Dense {
  i64 size;
  i64 offset(i64 index) const { return index; }
  i64 highest_offset() const { return size - 1; }
};
struct Repeated {
  i64 size;
  i64 offset(i64) const { return 0; }
  i64 highest_offset() const { return 0; }
};
struct Strided {
  i64 size;
  i64 stride;
  i64 offset(i64 index) const { return index * stride; }
  i64 highest_offset() const { return max(offset(size - 1), i64{0}); }
};
/// A group whose dimensions do not follow on in memory.
template <class Inner, class Outer>
struct Nested {
  i64 size;
  Inner inner;
  Outer outer;

  i64 offset(i64 index) const {
    const auto divisor = static_cast<u64>(max(inner.size, i64{1}));
    return inner.offset(index % divisor) + outer.offset(index / divisor);
  }
  i64 highest_offset() const { return inner.highest_offset() + outer.highest_offset(); }
};
template <class Inner, class Outer>
Nested<Inner, Outer> nested(Inner inner, Outer outer) {
  return {inner.size * outer.size, inner, outer};
}

template <class... Kinds>
struct Axes {
  static constexpr bool is_dense(int) { return false; }
  i64 size(int) const { return 1; }
  i64 offset() const { return 0; }
  i64 highest_offset() const { return 0; }
};
template <class First, class... Rest>
struct Axes<First, Rest...> {
  First first;
  Axes<Rest...> rest;

  static constexpr bool is_dense(int axis) {
    return axis == 0 ? is_same<First, Dense> : Axes<Rest...>::is_dense(axis - 1);
  }
  i64 size(int axis) const { return axis == 0 ? first.size : rest.size(axis - 1); }
  template <class... Indices>
  i64 offset(i64 index, Indices... others) const {
    return first.offset(index) + rest.offset(others...);
  }
  i64 highest_offset() const { return first.highest_offset() + rest.highest_offset(); }
};

enum class Access { read_unchanging, read, write };

/// An element in memory.
template <class E, Access access>
struct Reference {
  using Value = decltype(E::read(nullptr));
  char* address;
  const char* tensor_end;  ///< Just past the last byte of the element's tensor.

  operator Value() const { return read_element < E, access == Access::read_unchanging > (address); }

  void operator=(Value value) const
    requires(access == Access::write)
  {
    write_element<E>(address, value);
  }
  template <class Real>
    requires(access == Access::write && is_integer<Value> && is_floating<Real>)
  void operator=(Real value) const {
    *this = cast<Value>(value);
  }
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it copies the element onto itself.
  void operator=(const Reference& other) const
    requires(access == Access::write)
  {
    copy_bits<E, false>(address, other.address);
  }
  template <class Other, Access other_access>
    requires(access == Access::write)
  void operator=(Reference<Other, other_access> other) const {
    if constexpr (is_same<E, Other>) {
      copy_bits<E, other_access == Access::read_unchanging>(address, other.address);
    } else {
      write_element<E>(address, static_cast<typename Reference<Other, other_access>::Value>(other));
    }
  }
  void operator+=(Value value) const {
    *this = static_cast<Value>(static_cast<Value>(*this) + value);
  }
  void operator-=(Value value) const {
    *this = static_cast<Value>(static_cast<Value>(*this) - value);
  }
  void operator*=(Value value) const {
    *this = static_cast<Value>(static_cast<Value>(*this) * value);
  }
  void operator/=(Value value) const {
    *this = static_cast<Value>(trapping::quotient(static_cast<Value>(*this), value));
  }
};

/// A last index that stands for 16 bytes of a dense axis, or for as many as are left.
struct Lanes {
  i64 first;
  i64 left;
  Lanes(i64 index, i64 size) : first(index), left(size - index) {}
};
/// What such an index names. Only a GPU has it.
template <class E, Access access>
struct LanesReference;

template <class E, Access access, class... Kinds>
struct View {
  /// The dtype, or f32 for a narrower float.
  using Value = decltype(E::read(nullptr));
  /// Whether the memory holds each `Value` as it is, so that a pointer can read it.
  static constexpr bool holds_values = is_same<E, Element<Value, Value>>;
  char* data;
  Axes<Kinds...> axes;

  i64 size(int axis) const { return axes.size(axis); }
  /// Whether neighbours along the axis are known to be neighbours in memory.
  static constexpr bool is_dense(int axis) { return Axes<Kinds...>::is_dense(axis); }

  /// The element itself. Assigning one to another of its dtype copies the bits.
  template <class... Indices>
    requires(sizeof...(Indices) == sizeof...(Kinds) && (is_integer<Indices> && ...))
  Reference<E, access> at(Indices... indices) const {
    return {data + axes.offset(indices...) * E::bytes,
            data + (axes.highest_offset() + 1) * E::bytes};
  }

  LanesReference<E, access> at(i64 i, Lanes lanes) const {
    return {at(i, lanes.first).address, lanes.left};
  }
  LanesReference<E, access> at(i64 i, i64 j, Lanes lanes) const {
    return {at(i, j, lanes.first).address, lanes.left};
  }

  /// An input's value, or for an output what `at` gives.
  template <class... Indices>
    requires(sizeof...(Indices) == sizeof...(Kinds) && (is_integer<Indices> && ...))
  If<access == Access::write, Reference<E, access>, Value> operator()(Indices... indices) const {
    return at(indices...);
  }
};

template <class E, Access access, class... Kinds>
View<E, access, Kinds...> view(void* data, Kinds... axes) {
  return {static_cast<char*>(data), {axes...}};
}

template <class T>
Optional<T> optional(bool present, T value) {
  return {present, value};
}

}  // namespace kernary::detail

namespace kernary {

/// What a view's elements are read as.
template <class View>
using ValueOf = typename View::Value;

}  // namespace kernary
