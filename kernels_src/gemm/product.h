// A matrix product as data, and the order in which every backend adds it up.
//
// An element is a sum over k. Each block of `block_depth` terms is a chain of multiply-adds that
// starts from 0. The blocks of a run are added in order, and so are the runs, which keeps the error
// of a long sum small. So an element's bits depend on no other size, layout or thread count.
#pragma once

#include "basics.h"

constexpr i64 block_depth = 128;
/// Double precision has digits to spare, and integers are exact.
template <class T>
constexpr bool has_runs = is_same<T, f32> || is_same<T, c64>;
template <class T>
constexpr i64 run_depth = has_runs<T> ? 256 * block_depth : i64{1} << 62;

/// The columns in one panel of packed weights.
constexpr i64 panel_width = 16;

/// `left` and `right` are matrices: each has `Value`, `size(axis)` and `operator()(row, column)`.
/// `output(rows, columns, sums)` stores a block of the result, in which it finds (i, j) as `sums(i,
/// j)`.
template <class Left, class Right, class Output>
struct Product {
  using Value = ValueOf<Left>;
  Left left;
  Right right;
  Output output;

  i64 rows() const { return left.size(0); }
  i64 depth() const { return left.size(1); }
  i64 columns() const { return right.size(1); }

  void output_one(i64 m, i64 n, Value sum) const {
    output(Span{m, m + 1}, Span{n, n + 1}, [&](i64, i64) { return sum; });
  }

  /// The sum of the block that starts at `start`.
  Value block_sum(i64 m, i64 n, i64 start) const {
    Value sum(0);
    for (i64 k = start; k < min(start + block_depth, depth()); ++k)
      sum = add_product<Value>(sum, left(m, k), right(k, n));
    return sum;
  }
};

template <class Left, class Right, class Output>
Product<Left, Right, Output> product_of(Left left, Right right, Output output) {
  return {left, right, output};
}

/// Adds up the sums of blocks, which must come in order. A sum is a T, or a vector of them.
template <class Sum, class T = Sum>
struct BlockTotal {
  Sum run = T(0);
  Sum earlier_runs = T(0);

  void add(i64 start, Sum block_sum) {
    if (has_runs<T> && start != 0 && start % run_depth<T> == 0) {
      earlier_runs = earlier_runs + run;
      run = T(0);
    }
    run = run + block_sum;
  }
  Sum value() const { return has_runs<T> ? Sum(earlier_runs + run) : run; }
};

/// The view without its first axis, at one index of that axis.
template <class E, detail::Access access, class First, class... Rest>
detail::View<E, access, Rest...> slice(detail::View<E, access, First, Rest...> view, i64 index) {
  return {view.data + view.axes.first.offset(index) * E::bytes, view.axes.rest};
}

template <class E, detail::Access access, class Rows, class Columns>
auto transposed(detail::View<E, access, Rows, Columns> view) {
  return detail::view<E, access>(view.data, view.axes.rest.first, view.axes.first);
}

/// A right-hand matrix that was packed ahead of time, as [panel][k][column in the panel].
template <class Stored>
struct Packed {
  using Element = detail::Element<Stored, Stored>;
  using Value = detail::Wide<Stored>;
  char* data;
  i64 depth;
  i64 columns;

  i64 size(int axis) const { return axis == 0 ? depth : columns; }
  /// Within a panel.
  static constexpr bool is_dense(int axis) { return axis == 1; }
  detail::Reference<Element, detail::Access::read> at(i64 k, u64 n) const {
    const i64 offset = (n / panel_width * depth + k) * panel_width + n % panel_width;
    return {data + offset * Element::bytes};
  }
  Value operator()(i64 k, i64 n) const { return at(k, n); }
};

template <class T>
auto packed(const T* data, i64 depth, i64 columns) {
  using namespace detail;
  using Stored = If<is_same<T, Plain<f16>>, f16, If<is_same<T, Plain<bf16>>, bf16, T>>;
  return Packed<Stored>{reinterpret_cast<char*>(const_cast<T*>(data)), depth, columns};
}
