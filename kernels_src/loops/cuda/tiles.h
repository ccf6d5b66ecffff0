// The elementwise kernel for transposed inputs. A block transposes a tile of each in shared memory,
// so that neighbouring threads touch neighbouring addresses in every operand.
//
// Wanted by: tiles
#pragma once

#include "rows.h"

namespace kernary::detail {

/// A tile is square, and its block has `side` by `rows_at_once` threads.
template <int side, int rows_at_once>
struct TileShape {};

/// A transposed input. `copy` tells the shared arrays of several such inputs apart.
template <class E, int side, int copy>
struct Transposed {
  using Source = Tensor<E, Step::transposed>;
  Source tensor;

  static auto& tile() {
    // The spare column puts the elements of a column in different banks.
    __shared__ typename Source::Stored elements[side][side + 1];
    return elements;
  }
};

template <int rows_at_once, class Operand, class Index, int rank>
void stage(Operand, const Position<Index, rank>&, int, int) {}

template <int rows_at_once, class E, int side, int copy, class Index, int rank>
void stage(Transposed<E, side, copy> input, const Position<Index, rank>& corner, int columns,
           int rows) {
  const int row = static_cast<int>(threadIdx.x);
#pragma unroll
  for (int first = 0; first < side; first += rows_at_once) {
    const int column = first + static_cast<int>(threadIdx.y);
    if (row >= rows || column >= columns) continue;
    input.tile()[column][row] = *input.tensor.at(corner.moved(column, row));
  }
}

template <class Operand, class Index, int rank>
auto fetch_one(Operand operand, const Position<Index, rank>& position, int) {
  return fetch<1>(operand, position, 1);
}

template <class E, int side, int copy, class Index, int rank>
auto fetch_one(Transposed<E, side, copy> input, const Position<Index, rank>&, int row) {
  return same(input.tensor.decode(input.tile()[threadIdx.x][row]));
}

/// `shape` is sizes[0], sizes[1], then the divisors.
template <class Index, int rank, int side, int rows_at_once, class Body, class Output,
          class... Inputs>
void tiles(TileShape<side, rows_at_once>, const i64* shape, Body body, Output output,
           Inputs... inputs) {
  Position<Index, rank> corner(static_cast<Index>(blockIdx.x), shape + 2);
  corner.index[0] *= side;
  corner.index[1] *= side;
  const int columns =
      static_cast<int>(min(static_cast<Index>(shape[0]) - corner.index[0], Index{side}));
  const int rows =
      static_cast<int>(min(static_cast<Index>(shape[1]) - corner.index[1], Index{side}));
  (stage<rows_at_once>(inputs, corner, columns, rows), ...);
  __syncthreads();
  const int column = static_cast<int>(threadIdx.x);
#pragma unroll
  for (int first = 0; first < side; first += rows_at_once) {
    const int row = first + static_cast<int>(threadIdx.y);
    if (row >= rows || column >= columns) continue;
    const Position<Index, rank> position = corner.moved(column, row);
    finish<1>(position, 1, body, output, fetch_one(inputs, position, row)...);
  }
}

}  // namespace kernary::detail
