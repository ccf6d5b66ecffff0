// The product of many rows. A unit of work is a block of the result, whose sums wait on the stack.
//
// For each block along k, 32 KB of the right matrix is read as panels, and the left matrix's rows
// pass over those a tile at a time. Meanwhile the next panels and the next rows are prefetched. The
// frame takes under 96 KB.
#pragma once

#include "operands.h"

// The launches in the ops' declarations count their units with these sizes.
constexpr i64 unit_rows = 192;
constexpr i64 unit_columns = 64;

/// For integers and complex numbers.
void multiply_plainly(const auto& product, i64 top, i64 rows, i64 first, i64 columns) {
  using T = ValueOf<decltype(product.left)>;
  for (i64 m = top; m < top + rows; ++m) {
    for (i64 n = first; n < first + columns; ++n) {
      BlockTotal<T> total;
      for (i64 start = 0; start < product.depth(); start += block_depth)
        total.add(start, product.block_sum(m, n, start));
      product.output(m, n, 1, [&](i64) { return total.value(); });
    }
  }
}

template <class T>
class BlockMultiplier {
  using Shape = TileShape<T>;
  static constexpr i64 width = block_width<T>;
  /// Prefetches are issued between stretches of this many steps along k.
  static constexpr i64 stretch = 64 / sizeof(T);

 public:
  BlockMultiplier() {}

  /// With more than one run, at most half of `unit_rows`: the other half holds the earlier runs.
  void multiply(const auto& product, i64 top, i64 rows, i64 first, i64 columns) {
    const i64 depth = product.depth();
    // One block at least, so that an empty sum is 0.
    for (i64 start = 0; start == 0 || start < depth; start += block_depth) {
      if (has_runs<T> && start != 0 && start % run_depth<T> == 0)
        add_rows(unit_rows / 2, 0, rows, columns, start != run_depth<T>);
      add_block(product, top, rows, first, columns, start);
    }
    if (depth > run_depth<T>) add_rows(0, unit_rows / 2, rows, columns, true);
    for (i64 i = 0; i < rows; ++i)
      product.output(top + i, first, columns, [&](i64 j) { return sums_[i][j]; });
  }

 private:
  /// A tile of 2 rows waits on its own sums, so 8 rows are better as 4 and 4 than as 6 and 2.
  static int tile_height(i64 rows) {
    if (rows > 8 || (rows > Shape::height - 2 && rows <= Shape::height)) return Shape::height;
    return rows > 2 ? 4 : 2;
  }

  void add_block(const auto& product, i64 top, i64 rows, i64 first, i64 columns, i64 start) {
    const i64 depth = min(product.depth() - start, block_depth);
    const Panels<T> panels = read_panels(product.right, panels_, start, depth, first, columns);
    auto reader = read_rows(product.left, top, start, depth);
    auto prefetcher = next_block<width>(product.right, start, first);
    const i64 stretches = ceil_div(rows, Shape::height) * ceil_div(columns, Shape::width) *
                          max(ceil_div(depth, stretch), i64{1});
    const i64 lines_per_stretch = ceil_div(prefetcher.lines(), stretches);
    const bool adds = start % run_depth<T> != 0;

    const char* lefts[Shape::height];
    const auto multiply_rows = [&]<int height>(i64 row) {
      const char* own[height];
#pragma unroll
      for (int i = 0; i < height; ++i) own[i] = lefts[i];
      // The last tile prefetches the first tile's rows of the next block.
      const i64 ahead = row + height < rows ? height * reader.pitch()
                                            : i64{sizeof(T)} * block_depth - row * reader.pitch();
      for (i64 column = 0; column < columns; column += Shape::width) {
        Tile<T, height> tile;
        for (i64 k = 0; k < depth; k += stretch) {
          prefetcher.advance(lines_per_stretch);
          if (column == 0) {
#pragma unroll
            for (int i = 0; i < height; ++i) __builtin_prefetch(own[i] + ahead + k * sizeof(T));
          }
          tile.accumulate(own, sizeof(T), panels.from(column, columns), k, min(k + stretch, depth));
        }
        const auto sum = [&](int i, int j) -> auto& {
          return vector_at(&sums_[row + i][column + j]);
        };
        if (adds) {
          tile.each_vector([&](int i, int j, Vector<T> part) { sum(i, j) += part; });
        } else {
          tile.each_vector([&](int i, int j, Vector<T> part) { sum(i, j) = part + T(0); });
        }
      }
    };
    for (i64 row = 0; row < rows;) {
      const int height = tile_height(rows - row);
#pragma clang loop unroll(disable) vectorize(disable)
      for (int i = 0; i < height; ++i) lefts[i] = row + i < rows ? reader.next(rows_[i]) : lefts[0];
      if (height == Shape::height) {
        multiply_rows.template operator()<Shape::height>(row);
      } else if (height == 4) {
        multiply_rows.template operator()<4>(row);
      } else {
        multiply_rows.template operator()<2>(row);
      }
      row += height;
    }
  }

  void add_rows(i64 to, i64 from, i64 rows, i64 columns, bool adds) {
    for (i64 i = 0; i < rows; ++i) {
#pragma clang loop vectorize(disable)
      for (i64 j = 0; j < columns; ++j)
        sums_[to + i][j] = (adds ? sums_[to + i][j] : 0) + sums_[from + i][j];
    }
  }

  alignas(64) T sums_[unit_rows][width];
  PanelBuffer<T> panels_;
  alignas(64) T rows_[Shape::height][block_depth];
};

/// The unit at (m, n), counted in units. The rows are shared out evenly among theirs.
void multiply_block(const auto& product, i64 m, i64 n) {
  using T = ValueOf<decltype(product.left)>;
  constexpr i64 whole_tiles = 24;
  const i64 share =
      ceil_div(product.rows(), ceil_div(product.rows(), unit_rows) * whole_tiles) * whole_tiles;
  const i64 bottom = min((m + 1) * share, product.rows());
  const i64 last = min((n + 1) * unit_columns, product.columns());
  if constexpr (is_floating<T>) {
    BlockMultiplier<T> multiplier;
    const i64 step = product.depth() > run_depth<T> ? unit_rows / 2 : unit_rows;
    for (i64 top = m * share; top < bottom; top += step) {
      for (i64 first = n * unit_columns; first < last; first += block_width<T>) {
        multiplier.multiply(product, top, min(bottom - top, step), first,
                            min(last - first, block_width<T>));
      }
    }
  } else {
    multiply_plainly(product, m * share, bottom - m * share, n * unit_columns,
                     last - n * unit_columns);
  }
}
