// The elementwise loop for transposed inputs, which are dense along dimension 1.
//
// It turns a tile of each such input in a copy that fits the cache, so that both that input and the
// output are read and written in whole cache lines. A unit of work is one tile.
#pragma once

#include "operands.h"

namespace kernary::detail {

/// Transposes a square of elements whose side is one 16-byte vector. The steps are in bytes.
template <class Lane, int... lane>
void transpose_square(char* to, i64 to_step, const char* from, i64 from_step) {
  constexpr int side = sizeof...(lane);
  typedef Lane Vector __attribute__((vector_size(16)));
  Vector rows[side] = {load<Vector>(from + lane * from_step)...};
  // Zipping the upper half of the rows with the lower, log2(side) times, transposes them.
#pragma unroll
  for (int round = 1; round < side; round *= 2) {
    const Vector before[side] = {rows[lane]...};
#pragma unroll
    for (int i = 0; i < side / 2; ++i) {
      const Vector a = before[i];
      const Vector b = before[i + side / 2];
      rows[2 * i] = __builtin_shufflevector(a, b, (lane / 2 + lane % 2 * side)...);
      rows[2 * i + 1] = __builtin_shufflevector(a, b, (side / 2 + lane / 2 + lane % 2 * side)...);
    }
  }
  (store(to + lane * to_step, rows[lane]), ...);
}

template <i64 bytes>
void transpose_square(char* to, i64 to_step, const char* from, i64 from_step) {
  if constexpr (bytes == 1) {
    transpose_square<u8, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15>(to, to_step, from,
                                                                               from_step);
  } else if constexpr (bytes == 2) {
    transpose_square<u16, 0, 1, 2, 3, 4, 5, 6, 7>(to, to_step, from, from_step);
  } else if constexpr (bytes == 4) {
    transpose_square<u32, 0, 1, 2, 3>(to, to_step, from, from_step);
  } else if constexpr (bytes == 8) {
    transpose_square<u64, 0, 1>(to, to_step, from, from_step);
  } else {
    __builtin_memcpy(to, from, bytes);
  }
}

/// An operand, seen a tile at a time.
template <i64 width, class Operand>
struct Tiles {
  Operand operand;
  char* copy;

  template <int rank>
  void enter(const Odometer<rank>&, i64, i64) const {}

  template <int rank>
  auto line(const Odometer<rank>& at, i64) const {
    return operand.line(at);
  }
};

template <i64 width, class E>
struct Tiles<width, Tensor<E, Step::transposed>> {
  static constexpr i64 row_bytes = width * E::bytes;

  Tensor<E, Step::transposed> tensor;
  char* copy;

  template <int rank>
  void enter(const Odometer<rank>& corner, i64 columns, i64 rows) const {
    constexpr i64 side = 16 / E::bytes;
    const char* from = tensor.address(corner);
    const i64 step = tensor.strides[0] * E::bytes;
    const i64 square_columns = columns / side * side;
    const i64 square_rows = rows / side * side;
    for (i64 i = 0; i < square_columns; i += side) {
      for (i64 j = 0; j < square_rows; j += side) {
        transpose_square<E::bytes>(copy + j * row_bytes + i * E::bytes, row_bytes,
                                   from + i * step + j * E::bytes, step);
      }
    }
    for (i64 j = square_columns == columns ? square_rows : 0; j < rows; ++j) {
#pragma clang loop vectorize(disable)
      for (i64 i = j < square_rows ? square_columns : 0; i < columns; ++i) {
        copy_element<E>(copy + j * row_bytes + i * E::bytes, from + i * step + j * E::bytes);
      }
    }
  }

  template <int rank>
  Line<E> line(const Odometer<rank>&, i64 row) const {
    return {copy + row * row_bytes, 1};
  }
};

template <int rank, i64 width, i64 height, class Body, class... Operands>
void run_tiles(const i64* sizes, i64 begin, i64 end, Body body, Operands... operands) {
  Odometer<rank> tile = odometer<rank>(sizes);
  tile.sizes[0] = (sizes[0] - 1) / width + 1;
  tile.sizes[1] = (sizes[1] - 1) / height + 1;
  for (tile.seek(begin); begin < end; ++begin, tile.template advance<0>()) {
    Odometer<rank> at = tile;
    at.index[0] *= width;
    at.index[1] *= height;
    const i64 columns = min(width, sizes[0] - at.index[0]);
    const i64 rows = min(height, sizes[1] - at.index[1]);
    (operands.enter(at, columns, rows), ...);
    for (i64 row = 0; row < rows; ++row, ++at.index[1]) {
      run_line(columns, body, operands.line(at, row)...);
    }
  }
}

template <int rank, i64 width, i64 height, class Body, class... Operands>
void tiles(const i64* sizes, i64 begin, i64 end, Body body, Operands... operands) {
  run_tiles<rank, width, height>(
      sizes, begin, end, body,
      Tiles<width, Operands>{operands, Scratch<Operands, width * height>().bytes}...);
}

}  // namespace kernary::detail
