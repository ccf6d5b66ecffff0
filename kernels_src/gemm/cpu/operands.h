// How the kernels read a product's matrices. Other kinds of matrix overload these functions.
#pragma once

#include "tile.h"

/// Gives the rows of a left matrix in turn, each as numbers that follow on in memory.
template <class Matrix>
struct RowReader {
  using T = ValueOf<Matrix>;
  const Matrix& matrix;
  i64 row;
  i64 start;
  i64 depth;

  /// A row is read where it is if it can be, and is otherwise copied to the buffer.
  const char* next(T* buffer) {
    if constexpr (Matrix::holds_values && Matrix::is_dense(1)) {
      return matrix.at(row++, start).address;
    } else {
      copy_along<1>(buffer, matrix, row++, start, depth);
      return reinterpret_cast<const char*>(buffer);
    }
  }

  /// Roughly how far apart those rows are, in bytes, for prefetching.
  i64 pitch() const {
    const bool is_in_place = Matrix::holds_values && Matrix::is_dense(1);
    return is_in_place ? matrix.at(1, 0).address - matrix.at(0, 0).address : 0;
  }
};

template <class Matrix>
RowReader<Matrix> read_rows(const Matrix& matrix, i64 top, i64 start, i64 depth) {
  return {matrix, top, start, depth};
}

/// The columns in a block of the right matrix, which then takes 32 KB.
template <class T>
constexpr i64 block_width = 256 / sizeof(T);

template <class T>
struct PanelBuffer {
  alignas(64) T panels[block_width<T> / panel_width][block_depth][panel_width];

  T* place(i64 k, u64 column) { return &panels[column / panel_width][k][column % panel_width]; }
};

/// A block of the right matrix, laid out as packed weights are.
template <class T>
struct Panels {
  const char* data;
  i64 stride;  ///< From one panel to the next, in bytes.

  Panels(const char* first, i64 bytes) : data(first), stride(bytes) {}
  Panels(const PanelBuffer<T>& buffer)
      : data(reinterpret_cast<const char*>(buffer.panels)), stride(sizeof buffer.panels[0]) {}

  /// A tile that reaches past the last panel repeats that panel.
  TileColumns from(u64 column, i64 columns) const {
    return {data + column / panel_width * stride + column % panel_width * sizeof(T),
            panel_width * sizeof(T), column + panel_width < columns ? stride : 0};
  }
};

template <class Matrix, class T>
Panels<T> read_panels(const Matrix& matrix, PanelBuffer<T>& buffer, i64 start, i64 depth, i64 first,
                      i64 columns) {
  copy_block([&](i64 k, i64 j) { return buffer.place(k, j); }, matrix, start, depth, first, columns,
             ceil_div(columns, panel_width) * panel_width);
  return buffer;
}

template <class T>
Panels<T> read_panels(const Packed<T>& matrix, PanelBuffer<T>&, i64 start, i64, i64 first, i64) {
  return {matrix.at(start, first).address, matrix.depth * panel_width * i64{sizeof(T)}};
}

/// Brings a block into the cache a few lines at a time, while the block before it is multiplied.
/// The block is in pieces of `piece_bytes` that lie `pitch` bytes apart.
template <i64 piece_bytes>
struct Prefetcher {
  static constexpr u64 piece_lines = max(piece_bytes / 64, i64{1});
  const char* start = nullptr;
  i64 pitch = 0;
  i64 pieces = 0;
  u64 line = 0;

  i64 lines() const { return pieces * piece_lines; }
  void advance(i64 count) {
    const u64 end = min(static_cast<i64>(line) + count, lines());
#pragma clang loop vectorize(disable)
    for (; line < end; ++line)
      __builtin_prefetch(start + line / piece_lines * pitch + line % piece_lines * 64, 0, 2);
  }
};

/// For the block of `width` columns at (start, first), which may lie past the end of the matrix.
template <i64 width>
Prefetcher<0> prefetcher_of(const auto&, i64, i64) {
  return {};
}

template <i64 width, class E, detail::Access access, class... Axes>
auto prefetcher_of(const detail::View<E, access, Axes...>& matrix, i64 start, i64 first) {
  const char* corner = matrix.at(start, first).address;
  const i64 columns = clamp(matrix.size(1) - first, i64{0}, width);
  if constexpr (detail::View<E, access, Axes...>::is_dense(1)) {
    return Prefetcher<width * E::bytes>{corner, matrix.at(start + 1, first).address - corner,
                                        columns > 0 ? min(matrix.size(0) - start, block_depth) : 0};
  } else {
    return Prefetcher<block_depth * E::bytes>{corner, matrix.at(start, first + 1).address - corner,
                                              columns};
  }
}

template <i64 width, class Stored>
auto prefetcher_of(const Packed<Stored>& matrix, i64 start, i64 first) {
  constexpr i64 row_bytes = panel_width * sizeof(Stored);
  return Prefetcher<block_depth * row_bytes>{
      matrix.at(start, first).address, matrix.depth * row_bytes,
      ceil_div(clamp(matrix.columns - first, i64{0}, width), panel_width)};
}

/// For the block after the one at (start, first): further along k, or else in the next columns.
template <i64 width>
auto next_block(const auto& matrix, i64 start, i64 first) {
  const bool is_last = start + block_depth >= matrix.size(0);
  return prefetcher_of<width>(matrix, is_last ? 0 : start + block_depth,
                              is_last ? first + width : first);
}
