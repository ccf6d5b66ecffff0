// Products that are as fast as memory, because each element of the larger matrix is used about
// once.
#pragma once

#include "blocks.h"

/// For a right matrix whose rows are dense. It reads up to `width` columns in place, 8 rows at a
/// time, and keeps the sums in the first-level cache.
template <int rows, i64 width, class P>
void stream_rows(const P& product, Span columns) {
  using T = ValueOf<P>;
  constexpr int lanes = vector_lanes<T>;
  constexpr int steps = 8;
  alignas(64) T block[rows][width];
  BlockTotal<Vector<T>, T> totals[rows][width / lanes];
  const i64 whole_columns = vector_columns(product.right, columns.size());
  for (i64 start = 0; start < product.depth(); start += block_depth) {
    const i64 end = min(start + block_depth, product.depth());
    const i64 whole_end = end - (end - start) % steps;
    for (int m = 0; m < rows; ++m) clear(block[m], columns.size());
    for (i64 k = start; k < whole_end; k += steps) {
      T numbers[rows * steps];
#pragma unroll
      for (int i = 0; i < rows * steps; ++i) numbers[i] = product.left(i / steps, k + i % steps);
      for (i64 j = 0; j < whole_columns; j += lanes) {
        Vector<T> factors[steps];
        load_rows<steps>(factors, product.right, k, columns.first + j);
#pragma unroll
        for (int m = 0; m < rows; ++m) {
          Vector<T> sum = vector_at(&block[m][j]);
#pragma unroll
          for (int i = 0; i < steps; ++i)
            sum = add_products<T>(sum, numbers[m * steps + i], factors[i]);
          vector_at(&block[m][j]) = sum;
        }
      }
    }
    for (int m = 0; m < rows; ++m) {
      for (i64 k = whole_columns >= columns.size() ? whole_end : start; k < end; ++k) {
#pragma clang loop vectorize(disable)
        for (i64 j = k < whole_end ? whole_columns : 0; j < columns.size(); ++j)
          block[m][j] =
              add_product(block[m][j], product.left(m, k), product.right(k, columns.first + j));
      }
      for (i64 j = 0; j < columns.size(); j += lanes)
        totals[m][j / lanes].add(start, vector_at(&block[m][j]));
    }
  }
  for (int m = 0; m < rows; ++m) {
    for (i64 j = 0; j < columns.size(); j += lanes)
      vector_at(&block[m][j]) = totals[m][j / lanes].value();
  }
  product.output({0, rows}, columns, [&](i64 m, i64 j) { return block[m][j]; });
}

/// For any other right matrix. It transposes one vector's worth of columns as it reads them.
template <int rows, class P>
void stream_columns(const P& product, Span columns) {
  using T = ValueOf<P>;
  constexpr int steps = transposed_rows<decltype(product.right)>;
  BlockTotal<Vector<T>, T> totals[rows];
  const auto add = [&](Vector<T>* sums, i64 k, Vector<T> factors) {
#pragma unroll
    for (int m = 0; m < rows; ++m) sums[m] = add_products<T>(sums[m], product.left(m, k), factors);
  };
  const auto add_steps = [&](Vector<T>* sums, i64 k) {
    Vector<T> factors[steps];
    load_rows<steps>(factors, product.right, k, columns.first);
#pragma unroll
    for (int i = 0; i < steps; ++i) add(sums, k + i, factors[i]);
  };
  const auto end_block = [&](const Vector<T>* sums, i64 start) {
#pragma unroll
    for (int m = 0; m < rows; ++m) totals[m].add(start, sums[m]);
  };
  i64 start = 0;
  // Each sum waits for the one before it, and a few cheap shuffles do not fill that time. Blocks
  // are independent, so two of them take turns.
  for (; steps == 4 && start + 2 * block_depth <= product.depth(); start += 2 * block_depth) {
    Vector<T> sums[2][rows] = {};
    for (i64 k = start; k < start + block_depth; k += steps) {
      add_steps(sums[0], k);
      add_steps(sums[1], k + block_depth);
    }
    end_block(sums[0], start);
    end_block(sums[1], start + block_depth);
  }
  for (; start < product.depth(); start += block_depth) {
    Vector<T> sums[rows] = {};
    const i64 end = min(start + block_depth, product.depth());
    const i64 whole_end = end - (end - start) % steps;
    for (i64 k = start; k < whole_end; k += steps) add_steps(sums, k);
    for (i64 k = whole_end; k < end; ++k)
      add(sums, k, gather<T>([&](int j) {
            return product.right(k, min(columns.first + j, columns.last - 1));
          }));
    end_block(sums, start);
  }
  alignas(64) T results[rows][vector_lanes<T>];
#pragma unroll
  for (int m = 0; m < rows; ++m) vector_at(results[m]) = totals[m].value();
  product.output({0, rows}, columns, [&](i64 m, i64 j) { return results[m][j]; });
}

template <int rows, class P>
void stream(const P& product, Span columns) {
  using T = ValueOf<P>;
  constexpr bool is_by_rows = decltype(product.right)::is_dense(1);
  constexpr i64 width = is_by_rows ? 8192 / sizeof(T) : vector_lanes<T>;
  for (i64 first = columns.first; first < columns.last; first += width) {
    const Span part{first, min(first + width, columns.last)};
    if constexpr (is_by_rows) {
      stream_rows<rows, width>(product, part);
    } else {
      stream_columns<rows>(product, part);
    }
  }
}

/// For 1 or 2 rows, and the `n`-th unit of columns.
template <class P>
void multiply_few_rows(const P& product, i64 n) {
  // Dense rows are best read in long pieces, so one unit takes its neighbours' columns too. Such
  // groups come in pairs, which two threads can share.
  constexpr i64 most_units = decltype(product.right)::is_dense(1) ? 32 : 1;
  const i64 units = ceil_div(product.columns(), unit_columns);
  const i64 group = most_units == 1 ? 1 : ceil_div(units, 2 * ceil_div(units, 2 * most_units));
  if (n % group != 0 || product.rows() == 0) return;
  const Span columns{n * unit_columns, min((n + group) * unit_columns, product.columns())};
  if constexpr (!is_floating<ValueOf<P>>) {
    multiply_plainly(product, {0, product.rows()}, columns);
  } else if constexpr (multiplies_pairs<P>) {
    // Pairs are added in an order of their own, which must not depend on the number of rows.
    multiply_in_blocks<StripsFor<P>>(product, {0, product.rows()}, columns);
  } else if (product.rows() == 1) {
    stream<1>(product, columns);
  } else {
    stream<2>(product, columns);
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
    const auto add = [&](int chain, i64 at) {
      sums[chain] = add_products<T>(sums[chain], load_along<1, lanes>(left, m, at),
                                    load_along<0, lanes>(right, at, n));
    };
    const i64 end = min(k + block_depth * chains * lanes, whole);
    for (; k + chains * lanes <= end; k += chains * lanes) {
#pragma unroll
      for (int chain = 0; chain < chains; ++chain) add(chain, k + chain * lanes);
    }
    for (; k < end; k += lanes) add(0, k);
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
    product.output_one(m, 0, dot_product(product.left, m, product.right, 0));
  } else {
    multiply_plainly(product, {m, m + 1}, {0, 1});
  }
}
