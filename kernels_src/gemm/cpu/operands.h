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

  TileColumns from(u64 column, i64 columns) const {
    return {data + column / panel_width * stride + column % panel_width * sizeof(T),
            panel_width * sizeof(T), stride,
            i64((columns - 1) / panel_width - column / panel_width) * stride};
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
Panels<T> panels_at(const Packed<T>& matrix, i64 start, i64 first) {
  return {matrix.at(start, first).address, matrix.depth * panel_width * i64{sizeof(T)}};
}

template <class T>
Panels<T> read_panels(const Packed<T>& matrix, PanelBuffer<T>&, i64 start, i64, i64 first, i64) {
  return panels_at(matrix, start, first);
}

constexpr u64 one_piece = ~u64{0};

/// Brings a block into the cache bit by bit, while the block before it is multiplied. It reads four
/// streams at once, because memory serves those much faster than one. Each stream is in pieces of
/// `piece_bytes`. Distances are in bytes.
template <u64 piece_bytes>
struct Prefetcher {
  static constexpr int streams = 4;
  const char* start = nullptr;
  i64 stream_pitch = 0;
  i64 piece_pitch = 0;
  i64 stream_bytes = 0;
  i64 step = 0;
  i64 due = 0;
  i64 done = 0;

  /// Sets the pace at which so many calls of `advance` reach the end.
  void spread_over(i64 calls) { step = ceil_div(stream_bytes, calls); }
  void advance() {
    if constexpr (piece_bytes != 0) {
      due = min(due + step, stream_bytes);
#pragma clang loop unroll(disable)
      for (; done < due; done += 64) {
        const char* address = start + (piece_bytes == one_piece
                                           ? done
                                           : done / piece_bytes * piece_pitch + done % piece_bytes);
#pragma unroll
        for (int i = 0; i < streams; ++i) __builtin_prefetch(address + i * stream_pitch);
      }
    }
  }
};

/// For the block of `depth` rows and `width` columns at (start, first), which may lie past the end
/// of the matrix.
template <i64 depth, i64 width>
Prefetcher<0> prefetcher_of(const auto&, i64, i64) {
  return {};
}

template <i64 depth, i64 width, class E, detail::Access access, class... Axes>
auto prefetcher_of(const detail::View<E, access, Axes...>& matrix, i64 start, i64 first) {
  constexpr bool is_by_rows = detail::View<E, access, Axes...>::is_dense(1);
  constexpr i64 piece_bytes = (is_by_rows ? width : depth) * E::bytes;
  const i64 pieces = (is_by_rows ? min(matrix.size(0) - start, depth) : width) / 4;
  const i64 pitch = matrix.at(is_by_rows, !is_by_rows).address - matrix.data;
  if (first >= matrix.size(1)) return Prefetcher<piece_bytes>{matrix.data};
  return Prefetcher<piece_bytes>{matrix.at(start, first).address, pieces * pitch, pitch,
                                 pieces * piece_bytes};
}

/// Each panel is a stream.
template <i64 depth, i64 width, class Stored>
auto prefetcher_of(const Packed<Stored>& matrix, i64 start, i64 first) {
  constexpr i64 row_bytes = panel_width * sizeof(Stored);
  using Whole = Prefetcher<one_piece>;
  if (first >= matrix.columns) return Whole{matrix.data};
  return Whole{matrix.at(start, first).address, matrix.depth * row_bytes, 0,
               min(matrix.depth - start, depth) * row_bytes};
}
