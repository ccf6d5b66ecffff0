// What the CPU loop templates iterate over. Dimension 0 is the innermost.
#pragma once

#include "../common/operands.h"

namespace kernary::detail {

/// A position in a loop nest.
template <int rank>
struct Odometer {
  static constexpr int dims = rank;
  i64 sizes[rank];
  i64 index[rank];

  /// Goes to the position that is so many steps from the start.
  void seek(i64 steps) { *this = within<0, rank>(steps); }

  /// The position so many steps on along a dimension, which must not end before it.
  template <int dim = 1>
  Odometer below(i64 steps) const {
    Odometer moved = *this;
    moved.index[dim] += steps;
    return moved;
  }

  /// The position that is so many steps from the start of `count` dimensions, from `first` on.
  template <int first, int count>
  Odometer within(i64 steps) const {
    Odometer moved = *this;
#pragma unroll
    for (int dim = first; dim < first + count - 1; ++dim) {
      // Most calls start at 0, and a division would be much of a small call's time.
      const i64 rest = steps < sizes[dim] ? 0 : steps / sizes[dim];
      moved.index[dim] = steps - rest * sizes[dim];
      steps = rest;
    }
    moved.index[first + count - 1] = steps;
    return moved;
  }

  /// Takes one step along a dimension, and carries into those outside it.
  template <int dim>
  void advance() {
    if constexpr (dim < rank) {
      if (++index[dim] < sizes[dim]) return;
      index[dim] = 0;
      advance<dim + 1>();
    }
  }
};

template <int rank>
Odometer<rank> odometer(const i64* sizes) {
  Odometer<rank> result;
#pragma unroll
  for (int dim = 0; dim < rank; ++dim) {
    result.sizes[dim] = sizes[dim];
    result.index[dim] = 0;
  }
  return result;
}

/// Elements along the innermost loop.
template <class E>
struct Line {
  char* start;
  i64 stride;

  auto operator[](i64 i) const { return E::read(start + i * stride * E::bytes); }
  Line from(i64 i) const { return {start + i * stride * E::bytes, stride}; }
  template <class Result>
  void set(i64 i, Result result) const {
    E::write(start + i * stride * E::bytes, result);
  }
};

/// An operand with one value everywhere: a number or a constant.
template <class T>
struct Same {
  static constexpr i64 element_bytes = 0;
  T value;

  T operator[](i64) const { return value; }
  Same from(i64) const { return *this; }
  template <int rank>
  Same line(const Odometer<rank>&) const {
    return *this;
  }
};
template <class T>
Same<T> same(T value) {
  return {value};
}

/// `outer` is the step along dimension 1, where `dense` means that each row follows the last.
template <class E, Step inner, Step outer = Step::strided>
struct Tensor {
  static constexpr i64 element_bytes = E::bytes;
  void* data;
  const i64* strides;

  i64 inner_stride() const {
    return inner == Step::dense ? 1 : inner == Step::fixed ? 0 : strides[0];
  }

  template <int rank>
  char* address(const Odometer<rank>& at) const {
    i64 offset = at.index[0] * inner_stride();
#pragma unroll
    for (int dim = 1; dim < rank; ++dim) offset += at.index[dim] * strides[dim];
    return static_cast<char*>(data) + offset * E::bytes;
  }

  template <int rank>
  auto line(const Odometer<rank>& at) const {
    if constexpr (inner == Step::fixed) {
      return same(E::read(address(at)));
    } else {
      return Line<E>{address(at), inner_stride()};
    }
  }
};

/// Stack memory for a copy of so many of an operand's elements. Left uninitialised.
template <class Operand, i64 count>
struct Scratch {
  alignas(64) char bytes[max(Operand::element_bytes * count, 1)];
  Scratch() {}
};

template <class E>
void copy_element(char* to, const char* from) {
  __builtin_memcpy(to, from, E::bytes);
}

constexpr i64 cache_line = 64;
#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

template <class Operand>
constexpr int lane_bytes = 1;
template <class E>
constexpr int lane_bytes<Line<E>> =
    sizeof(E::read(nullptr)) / (is_complex<decltype(E::read(nullptr))> ? 2 : 1);
template <class First, class Rest>
constexpr int lane_bytes<Outputs<First, Rest>> = max(lane_bytes<First>, lane_bytes<Rest>);

/// The widest of some powers of two.
template <int... bytes>
constexpr int widest_of = 1 << (31 - __builtin_clz((1 | ... | bytes)));

/// Runs `step(i)` for each i below `count`, in so many vectors of `lanes` at a time. The steps must
/// be independent.
template <int lanes, int vectors = 1, class Step>
void in_lanes(i64 count, Step step) {
#pragma clang loop vectorize(assume_safety) vectorize_width(lanes) interleave_count(vectors) \
    unroll(disable)
  for (i64 i = 0; i < count; ++i) step(i);
}

/// Sets each element i + j below `count` to `value(i, j)`. That is safe in lanes because the
/// runtime lets an output overlap an input only element for element. streams.h adds a case, which
/// may take the elements in another order unless they must be `in_order`, and prefetch `inputs`.
template <int lanes, bool in_order, class Output, class Value, class... Inputs>
void write_line(Output output, i64 count, Value value, Inputs... /*inputs*/) {
  in_lanes<lanes>(count, [&](i64 i) { output.set(i, value(0, i)); });
}

/// The innermost loop of every elementwise template.
template <class Body, class Output, class... Inputs>
void run_line(i64 count, Body body, Output output, Inputs... inputs) {
  // LLVM's own choice is too narrow around conversions.
  constexpr int widest = widest_of<lane_bytes<Output>, lane_bytes<Inputs>...>;
  constexpr int lanes = max(vector_bytes / widest, 2);
  write_line<lanes, false>(
      output, count, [&](i64 first, i64 i) { return body(inputs.from(first)[i]...); }, inputs...);
}

/// Starts to read an operand's elements, if it has any in memory.
template <i64 count, class Operand>
void prefetch(Operand) {}
template <i64 count, class E>
void prefetch(Line<E> line) {
#pragma unroll
  for (i64 i = 0; i < count; i += cache_line / E::bytes) __builtin_prefetch(line.from(i).start);
}

}  // namespace kernary::detail
