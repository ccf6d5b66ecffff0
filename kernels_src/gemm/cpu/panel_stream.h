// Packed weights times no more rows than one tile has, which is as fast as memory.
//
// Each weight is used once, so it is read where it lies, in any float dtype. A tile runs down the
// whole depth of its panels, and the prefetches run on into the panels that come next.
#pragma once

#include "pairs.h"

template <class Stored>
Packed<Stored> weights_of(const Packed<Stored>& right) {
  return right;
}
template <class Stored>
Packed<Stored> weights_of(const PairedRight<Packed<Stored>>& right) {
  return right.terms;
}

/// A convolution has too many rows to gain from it.
template <class P>
constexpr bool may_stream = requires(P product) {
  weights_of(product.right);
  product.left.data;
} || requires(P product) {
  weights_of(product.right);
  product.left.terms.data;
};

bool can_stream(const auto& product, Span rows) {
  using T = ValueOf<decltype(product.left)>;
  const bool is_whole =
      !is_paired<decltype(product.right)> || weights_of(product.right).depth % 2 == 0;
  return rows.size() <= TileShape<T>::height && is_whole && product.depth() > 0 &&
         product.depth() <= run_depth<T>;
}

template <int height, int vectors, class Right, class T>
[[gnu::noinline]] void stream_panels(auto left, Right right, Span rows, Span columns, T* sums) {
  constexpr int lanes = vector_lanes<T>;
  constexpr int unrolled = 4;
  constexpr int panels = ceil_div(vectors * lanes, panel_width);
  // In bytes. The multiply-adds of many rows leave less room to catch up after a late line.
  constexpr i64 distance = (height == 1 ? 8192 : 12288) / panels;
  const auto weights = weights_of(right);
  constexpr i64 row_bytes = panel_width * decltype(weights)::Element::bytes;
  constexpr i64 step_bytes = row_bytes * (is_paired<Right> ? 2 : 1);
  const i64 panel_bytes = weights.depth * row_bytes;
  alignas(64) T copies[height][block_depth + lanes];

  for (i64 first = columns.first; first < columns.last; first += vectors * lanes) {
    const char* own = weights.at(0, first).address;
    for (i64 start = 0; start < right.size(0); start += block_depth) {
      const i64 depth = min(right.size(0) - start, block_depth);
      auto reader = read_rows(left, rows.first, start, depth);
      const char* numbers[height];
#pragma clang loop unroll(disable) vectorize(disable)
      for (i64 i = 0; i < height; ++i)
        numbers[i] = i < rows.size() ? reader.next(copies[i]) : numbers[0];

      Tile<T, height, is_paired<Right>, vectors> tile;
      const auto add = [&](i64 k) {
        Vector<T> factors[vectors];
#pragma unroll
        for (int j = 0; j < vectors; ++j) {
          const i64 column = first + j * lanes < columns.last ? first + j * lanes : first;
          factors[j] = load_along<1, lanes>(right, start + k, column);
        }
        tile.add_terms(numbers, sizeof(T), factors, k);
      };
      const i64 whole = depth & -unrolled;
      for (i64 k = 0; k < whole; k += unrolled) {
        const i64 offset = (start + k) * step_bytes + distance;
        const char* ahead = own + offset + (offset < panel_bytes ? 0 : (panels - 1) * panel_bytes);
#pragma unroll
        for (int i = 0; i < unrolled; ++i) {
#pragma unroll
          for (int line = 0; line < panels * ceil_div(step_bytes, 64); ++line) {
            if (i * step_bytes % 64 != 0) continue;
            __builtin_prefetch(ahead + line % panels * panel_bytes + i * step_bytes +
                               line / panels * 64);
          }
          add(k + i);
        }
      }
      for (i64 k = whole; k < depth; ++k) add(k);
      tile.accumulate(sums + (first - columns.first), block_width<T>, start != 0);
    }
  }
}

/// Leaves the sums in rows of `block_width`.
template <class T>
void stream_panels(const auto& product, Span rows, Span columns, T* sums) {
  using Shape = TileShape<T>;
  // A single row needs many vectors, or each sum would wait for the one before.
  constexpr int row_vectors = min(block_width<T> / Shape::lanes, i64{8});
  if (rows.size() == 1)
    return stream_panels<1, row_vectors>(product.left, product.right, rows, columns, sums);
  stream_panels<Shape::height, Shape::vectors>(product.left, product.right, rows, columns, sums);
}
