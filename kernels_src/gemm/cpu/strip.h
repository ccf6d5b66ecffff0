// A strip is a few rows of the left matrix, times one block of the right matrix. `VectorStrips`
// multiplies it with register tiles, and amx.h has another class with the same members.
#pragma once

#include "operands.h"

template <class T, int most_rows, class Prefetcher>
struct Strip {
  Panels<T> panels;
  i64 depth;
  i64 columns;
  bool adds;  ///< To the sums, which are else replaced.
  Prefetcher prefetcher;
  const char* rows[most_rows];
  i64 next_rows;  ///< How many bytes on from each row the next strip's is.
};

template <class T, bool are_pairs>
class VectorStrips {
  using Shape = TileShape<T>;
  /// With AVX-512 a tile can span a block, so that each row is read once.
  static constexpr bool spans_block = 4 * Shape::lanes == block_width<T>;
  static constexpr int low_height = 4;
  /// The steps along k between prefetches.
  static constexpr int unrolled = spans_block ? 4 : 8;

 public:
  static constexpr int most_rows = 6;

  /// A tile of 2 rows would wait on its own sums, so 8 rows are 4 and 4, and not 6 and 2.
  static i64 height_for(i64 rows) {
    const bool fits_in_two = rows > most_rows && rows <= 2 * low_height;
    return rows <= low_height || fits_in_two ? low_height : most_rows;
  }

  /// How often a strip advances its prefetcher.
  static i64 prefetches(i64 depth, i64 columns) {
    return (spans_block ? 1 : ceil_div(columns, Shape::width)) * (depth / unrolled);
  }

  static void multiply(auto& strip, i64 height, T* sums) {
    if constexpr (spans_block) {
      if (strip.columns > Shape::width) return multiply<4>(strip, height, sums);
    }
    multiply<Shape::vectors>(strip, height, sums);
  }

 private:
  template <int vectors>
  static void multiply(auto& strip, i64 height, T* sums) {
    if (height == low_height) return multiply_in_tiles<low_height, vectors>(strip, sums);
    multiply_in_tiles<most_rows, vectors>(strip, sums);
  }

  /// Not inlined, so that it has all the registers, and is compiled apart from the larger loops.
  template <int height, int vectors>
  [[gnu::noinline]] static void multiply_in_tiles(auto& strip, T* sums) {
    constexpr i64 width = vectors * Shape::lanes;
    // A tile that spans the block meets the next rows slowly enough for the hardware's prefetcher.
    constexpr i64 lines_per_tile =
        width == block_width<T> ? 0 : block_depth * sizeof(T) / 64 * width / block_width<T>;
    auto prefetcher = strip.prefetcher;
    const char* rows[height];
#pragma unroll
    for (int i = 0; i < height; ++i) rows[i] = strip.rows[i];
    i64 ahead = strip.next_rows;
    for (i64 column = 0; column < (spans_block ? 1 : strip.columns); column += width) {
#pragma unroll
      for (int i = 0; i < height * lines_per_tile; ++i)
        __builtin_prefetch(rows[i % height] + ahead + i / height * 64);
      ahead += lines_per_tile * 64;

      const TileColumns factors = strip.panels.from(column, strip.columns);
      Tile<T, height, are_pairs, vectors> tile;
      const i64 whole = strip.depth & -unrolled;
      for (i64 k = 0; k < whole; k += unrolled) {
        prefetcher.advance();
#pragma unroll
        for (int i = 0; i < unrolled; ++i) tile.add_terms(rows, sizeof(T), factors, k + i);
      }
      for (i64 k = whole; k < strip.depth; ++k) tile.add_terms(rows, sizeof(T), factors, k);
      tile.accumulate(sums + column, block_width<T>, strip.adds);
    }
    strip.prefetcher.due = prefetcher.due;
    strip.prefetcher.done = prefetcher.done;
  }
};
