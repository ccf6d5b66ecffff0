// Products that are as fast as memory, because each element of the larger matrix is used about
// once.
#pragma once

#include "blocks.h"

constexpr int most_few_rows = 2;

/// Prefetches as much as `load_rows<8>` reads at (k, n), from a little further on.
template <class Matrix>
void prefetch_rows(const Matrix& matrix, i64 k, i64 n) {
  constexpr int lanes = vector_lanes<ValueOf<Matrix>>;
#pragma unroll
  for (int i = 0; i < lanes / 2; ++i) {
    // A vector is a fraction of a cache line, so neighbouring calls take turns.
    if constexpr (Matrix::is_dense(1)) {
      __builtin_prefetch(matrix.at(k + 16 + i + (n & 15) / 2, n).address);
    } else {
      __builtin_prefetch(matrix.at(k + 64, n + i + (k & 8) * lanes / 16).address);
    }
  }
}

/// Multiplies by up to `width` columns of the right matrix, which it reads in place, 8 rows at a
/// time. The sums are in the first-level cache.
template <i64 width, class P>
void stream_columns(const P& product, i64 first, i64 columns) {
  using T = ValueOf<P>;
  constexpr int lanes = vector_lanes<T>;
  constexpr int steps = 8;
  alignas(64) T block[most_few_rows][width];
  alignas(64) T run[most_few_rows][width];
  alignas(64) T earlier_runs[most_few_rows][width];
  alignas(64) T numbers[most_few_rows][block_depth];
  const i64 rows = product.rows();
  const i64 whole_columns = vector_columns(product.right, columns);
  const auto each_vector = [&](auto visit) {
    for (i64 m = 0; m < rows; ++m) {
      for (i64 j = 0; j < columns; j += lanes)
        visit(vector_at(&block[m][j]), vector_at(&run[m][j]), vector_at(&earlier_runs[m][j]));
    }
  };

  each_vector([](auto& a, auto& b, auto& c) { a = b = c = T(0); });
  for (i64 start = 0; start < product.depth(); start += block_depth) {
    const i64 depth = min(product.depth() - start, block_depth);
    for (i64 m = 0; m < rows; ++m) copy_along<1>(numbers[m], product.left, m, start, depth);
    const i64 whole_depth = depth & -steps;
    for (i64 k = 0; k < whole_depth; k += steps) {
      for (i64 j = 0; j < whole_columns; j += lanes) {
        prefetch_rows(product.right, start + k, first + j);
        Vector<T> factors[steps];
        load_rows<steps>(factors, product.right, start + k, first + j);
        for (i64 m = 0; m < rows; ++m) {
          Vector<T> sum = vector_at(&block[m][j]);
#pragma unroll
          for (int i = 0; i < steps; ++i) sum = add_products<T>(sum, numbers[m][k + i], factors[i]);
          vector_at(&block[m][j]) = sum;
        }
      }
    }
    for (i64 k = whole_columns >= columns ? whole_depth : 0; k < depth; ++k) {
      for (i64 m = 0; m < rows; ++m) {
#pragma clang loop vectorize(disable)
        for (i64 j = k < whole_depth ? whole_columns : 0; j < columns; ++j)
          block[m][j] =
              add_product(block[m][j], numbers[m][k], product.right(start + k, first + j));
      }
    }
    const bool starts_run = has_runs<T> && start % run_depth<T> == 0;
    each_vector([&](auto& own, auto& so_far, auto& earlier) {
      if (starts_run) earlier += so_far;
      so_far = (starts_run ? Vector<T>(0) : so_far) + own;
      own = T(0);
    });
  }
  for (i64 m = 0; m < rows; ++m)
    product.output(m, first, columns, [&](i64 j) { return earlier_runs[m][j] + run[m][j]; });
}

/// How many columns are best read together.
template <class Matrix>
constexpr i64 streamed_columns = Matrix::is_dense(1) ? 4096 / sizeof(ValueOf<Matrix>) : 32;
template <class Stored>
constexpr i64 streamed_columns<Packed<Stored>> = 4 * panel_width;

/// For up to `most_few_rows` rows, and the `n`-th unit of columns.
void multiply_few_rows(const auto& product, i64 n) {
  constexpr i64 width = streamed_columns<decltype(product.right)>;
  // Where long rows are best, one unit takes its neighbours' columns too. Such groups come in
  // pairs, which two threads can share.
  constexpr i64 most_units = max(width / unit_columns, i64{1});
  const i64 units = ceil_div(product.columns(), unit_columns);
  const i64 group = most_units == 1 ? 1 : ceil_div(units, 2 * ceil_div(units, 2 * most_units));
  if (n % group != 0) return;
  const i64 last = min((n + group) * unit_columns, product.columns());
  if constexpr (is_floating<ValueOf<decltype(product.left)>>) {
    for (i64 first = n * unit_columns; first < last; first += width)
      stream_columns<width>(product, first, min(last - first, width));
  } else {
    multiply_plainly(product, 0, product.rows(), n * unit_columns, last - n * unit_columns);
  }
}

template <class T, int count>
T sum_of_lanes(Lanes<T, count> lanes) {
  if constexpr (count == 2) {
    return lanes.x + lanes.y;
  } else {
    return sum_of_lanes<T, count / 2>(lanes.lo + lanes.hi);
  }
}

/// Row m of `left` times column n of `right`. One chain would wait on each sum, so this has an
/// order of its own: lanes take turns along k, and their blocks are added in f64.
template <class Left, class T = ValueOf<Left>>
T dot_product(const Left& left, i64 m, const auto& right, i64 n) {
  constexpr int lanes = vector_lanes<T>;
  constexpr int chains = 4;
  const i64 whole = left.size(1) & -lanes;
  f64 total = 0;
  i64 k = 0;
  while (k < whole) {
    Vector<T> sums[chains] = {T(0), T(0), T(0), T(0)};
    const auto add = [&](int chain) {
      sums[chain] = add_products<T>(sums[chain], load_along<1, lanes>(left, m, k),
                                    load_along<0, lanes>(right, k, n));
      k += lanes;
    };
    const i64 end = min(k + block_depth * chains * lanes, whole);
    while (k + chains * lanes <= end) {
#pragma unroll
      for (int chain = 0; chain < chains; ++chain) add(chain);
    }
    while (k < end) add(0);
    total += sum_of_lanes<T, lanes>((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  T rest = 0;
#pragma clang loop vectorize(disable)
  for (; k < left.size(1); ++k) rest = add_product<T>(rest, left(m, k), right(k, n));
  return static_cast<T>(total + rest);
}

/// Row m, where the right matrix is one column.
void multiply_by_column(const auto& product, i64 m) {
  if constexpr (is_floating<ValueOf<decltype(product.left)>>) {
    const auto sum = dot_product(product.left, m, product.right, 0);
    product.output(m, 0, 1, [&](i64) { return sum; });
  } else {
    multiply_plainly(product, m, 1, 0, 1);
  }
}
