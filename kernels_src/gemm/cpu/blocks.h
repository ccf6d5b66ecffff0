// The product of many rows. A unit of work is a block of the result, whose sums wait on the stack.
//
// For each block along k, 32 KB of the right matrix is read as panels, and the left matrix's rows
// pass over those a strip at a time. A strip is one tile high. Meanwhile the next panels and the
// next rows are prefetched. The frame takes under 96 KB.
#pragma once

#include "operands.h"

// The launches in the ops' declarations count their units with these sizes.
constexpr i64 unit_rows = 192;
constexpr i64 unit_columns = 64;

/// For integers and complex numbers.
void multiply_plainly(const auto& product, Span rows, Span columns) {
  using T = ValueOf<decltype(product.left)>;
  for (i64 m = rows.first; m < rows.last; ++m) {
    for (i64 n = columns.first; n < columns.last; ++n) {
      BlockTotal<T> total;
      for (i64 start = 0; start < product.depth(); start += block_depth)
        total.add(start, product.block_sum(m, n, start));
      product.output_one(m, n, total.value());
    }
  }
}

/// A few rows of the left matrix, and the block of the right matrix that they multiply.
template <class T, class Prefetcher>
struct Strip {
  using Shape = TileShape<T>;
  /// The steps along k between prefetches.
  static constexpr int unrolled = 4;

  Panels<T> panels;
  i64 depth;
  i64 columns;
  bool adds;  ///< To the sums, which are else replaced.
  Prefetcher prefetcher;
  const char* rows[Shape::height];
  i64 next_rows;  ///< How many bytes on from each row the next strip's is.
};

/// Not inlined, so that it has all the registers, and is compiled apart from the larger loops.
template <int height, class T, class Prefetcher>
[[gnu::noinline]] void multiply_strip(Strip<T, Prefetcher>& strip, T* sums) {
  using Shape = TileShape<T>;
  constexpr i64 lines_per_tile = block_depth * sizeof(T) / 64 * Shape::width / block_width<T>;
  Prefetcher prefetcher = strip.prefetcher;
  const char* rows[height];
#pragma unroll
  for (int i = 0; i < height; ++i) rows[i] = strip.rows[i];
  i64 ahead = strip.next_rows;
  for (i64 column = 0; column < strip.columns; column += Shape::width) {
#pragma unroll
    for (int i = 0; i < height * lines_per_tile; ++i)
      __builtin_prefetch(rows[i % height] + ahead + i / height * 64);
    ahead += lines_per_tile * 64;

    const TileColumns factors = strip.panels.from(column, strip.columns);
    Tile<T, height> tile;
    const i64 whole = strip.depth & -strip.unrolled;
    for (i64 k = 0; k < whole; k += strip.unrolled) {
      prefetcher.advance();
#pragma unroll
      for (int i = 0; i < strip.unrolled; ++i) tile.add_terms(rows, sizeof(T), factors, k + i);
    }
    for (i64 k = whole; k < strip.depth; ++k) tile.add_terms(rows, sizeof(T), factors, k);

    const auto sum = [&](int i, int j) -> auto& {
      return vector_at(sums + i * block_width<T> + column + j);
    };
    if (strip.adds) {
      tile.each_vector([&](int i, int j, Vector<T> part) { sum(i, j) += part; });
    } else {
      tile.each_vector([&](int i, int j, Vector<T> part) { sum(i, j) = part + T(0); });
    }
  }
  strip.prefetcher.offset = prefetcher.offset;
}

template <class T>
class BlockMultiplier {
  using Shape = TileShape<T>;
  static constexpr i64 width = block_width<T>;
  static constexpr i64 low_height = 4;

 public:
  BlockMultiplier() {}

  /// With more than one run, at most half of `unit_rows`: the other half holds the earlier runs.
  void multiply(const auto& product, Span rows, Span columns) {
    // One block at least, so that an empty sum is 0.
    i64 start = 0;
    do {
      add_block(product, rows, columns, start);
      start += block_depth;
    } while (start < product.depth());
  }

 private:
  /// A tile of 2 rows would wait on its own sums, so 8 rows are 4 and 4, and not 6 and 2.
  static i64 strip_height(i64 rows) {
    const bool fits_in_two = rows > Shape::height && rows <= 2 * low_height;
    return rows <= low_height || fits_in_two ? low_height : Shape::height;
  }

  void add_block(const auto& product, Span rows, Span columns, i64 start) {
    const i64 depth = min(product.depth() - start, block_depth);
    const bool is_last = start + depth == product.depth();
    const bool ends_run =
        product.depth() > run_depth<T> && (is_last || (start + block_depth) % run_depth<T> == 0);
    // The next block is further along k, or else in the next columns.
    auto next = prefetcher_of<width>(product.right, is_last ? 0 : start + depth,
                                     is_last ? columns.last : columns.first);
    Strip<T, decltype(next)> strip{
        read_panels(product.right, panels_, start, depth, columns.first, columns.size()), depth,
        columns.size(), start % run_depth<T> != 0, next};
    strip.prefetcher.spread_over(ceil_div(rows.size(), Shape::height) *
                                 ceil_div(columns.size(), Shape::width) *
                                 max(depth / strip.unrolled, i64{1}));
    auto reader = read_rows(product.left, rows.first, start, depth);
    for (i64 row = 0; row < rows.size();) {
      const i64 height = strip_height(rows.size() - row);
      const i64 count = min(height, rows.size() - row);
#pragma clang loop unroll(disable) vectorize(disable)
      for (i64 i = 0; i < height; ++i)
        strip.rows[i] = i < count ? reader.next(rows_[i]) : strip.rows[0];
      // After the last strip comes the first strip of the next block.
      const i64 next_start = is_last ? -start : depth;
      strip.next_rows = row + height < rows.size()
                            ? height * reader.pitch()
                            : next_start * i64{sizeof(T)} - row * reader.pitch();
      // The sums of a single block need not wait, so they stay in the first-level cache.
      T* sums = sums_[product.depth() > block_depth ? row : 0];
      if (height == low_height) {
        multiply_strip<low_height>(strip, sums);
      } else {
        multiply_strip<Shape::height>(strip, sums);
      }
      if (ends_run) sums = add_run(sums, count, start >= run_depth<T>);
      if (is_last) {
        product.output({rows.first + row, rows.first + row + count}, columns,
                       [&](i64 i, i64 j) { return sums[i * width + j]; });
      }
      row += height;
    }
  }

  T* add_run(T* sums, i64 rows, bool has_earlier) {
    T* totals = sums + unit_rows / 2 * width;
    for (i64 i = 0; i < rows * width; i += Shape::lanes)
      vector_at(totals + i) = (has_earlier ? vector_at(totals + i) : T(0)) + vector_at(sums + i);
    return totals;
  }

  alignas(64) T sums_[unit_rows][width];
  PanelBuffer<T> panels_;
  /// A reader may write a vector past the end of a row.
  alignas(64) T rows_[Shape::height][block_depth + Shape::lanes];
};

/// The `index`-th of `parts` nearly equal parts of `size`, each a multiple of `grain` but the last.
inline Span share_of(u64 size, u64 index, u64 parts, u64 grain) {
  const u64 grains = ceil_div(size, grain);
  const auto edge = [&](u64 i) -> i64 { return min(grains * i / parts * grain, size); };
  return {edge(index), edge(index + 1)};
}

/// The unit at (m, n). The units across are even in number, so that two threads get equal work.
void multiply_block(const auto& product, i64 m, i64 n) {
  using T = ValueOf<decltype(product.left)>;
  const i64 across =
      ceil_div(product.columns(), 2 * unit_columns) * (product.columns() > unit_columns ? 2 : 1);
  const Span rows =
      share_of(product.rows(), m, ceil_div(product.rows(), unit_rows), TileShape<f32>::height);
  const Span columns =
      share_of(product.columns(), n, across, max(TileShape<f32>::width, panel_width));
  if constexpr (is_floating<T>) {
    BlockMultiplier<T> multiplier;
    const i64 step = product.depth() > run_depth<T> ? unit_rows / 2 : unit_rows;
    for (i64 top = rows.first; top < rows.last; top += step) {
      for (i64 first = columns.first; first < columns.last; first += block_width<T>) {
        multiplier.multiply(product, {top, min(top + step, rows.last)},
                            {first, min(first + block_width<T>, columns.last)});
      }
    }
  } else {
    multiply_plainly(product, rows, columns);
  }
}
