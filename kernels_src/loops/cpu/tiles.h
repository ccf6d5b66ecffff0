// The elementwise loop for transposed inputs, which are dense along dimension 1.
//
// It transposes a tile of each such input in a copy that fits the cache, so that both that input
// and the output are read and written in whole cache lines. A unit of work is one tile.
#pragma once

#include "operands.h"

namespace kernary::detail {

/// Transposes squares whose side is 16 bytes, which no shuffle finds dear. Lines of `side` elements
/// go in, and `side` lines of `width` elements come out.
template <i64 bytes>
struct Transpose {
  static constexpr int side = 16 / bytes;
  /// Two squares share a register, unless their lines could then overflow a set of the cache.
  static constexpr int width = vector_bytes > 16 && (bytes == 4 || bytes == 8) ? 2 * side : side;

  /// The steps between lines are in bytes.
  static void run(char* to, i64 to_step, const char* from, i64 from_step) {
    if constexpr (side == 1) {
      __builtin_memcpy(to, from, bytes);
    } else {
      __make_integer_seq<Lanes, int, width>::run(to, to_step, from, from_step);
    }
  }

  /// For the lines two squares on. A cache line lasts four rounds, so each round takes a quarter.
  static void fetch_ahead(const char* from, i64 from_step, i64 round) {
#pragma unroll
    for (int line = 2 * width; line < 3 * width; line += 4)
      __builtin_prefetch(from + (line + round % 4) * from_step, 0, 2);
  }

 private:
  template <class, int... lane>
  struct Lanes {
    using Lane = If<bytes == 1, u8, If<bytes == 2, u16, If<bytes == 4, u32, u64>>>;
    typedef Lane Side __attribute__((vector_size(16)));
    typedef Lane Vector __attribute__((vector_size(width * bytes)));

    template <int start>
    static Vector zipped(Vector a, Vector b) {
      return __builtin_shufflevector(
          a, b, (lane / side * side + start + lane % side / 2 + lane % 2 * width)...);
    }

    static void run(char* to, i64 to_step, const char* from, i64 from_step) {
      Vector rows[side];
#pragma unroll
      for (int i = 0; i < side; ++i) {
        rows[i] =
            __builtin_shufflevector(load<Side>(from + i * from_step),
                                    load<Side>(from + (i + width - side) * from_step), lane...);
      }
      // Zipping the upper half of the rows with the lower, log2(side) times, transposes them.
#pragma unroll
      for (int round = 1; round < side; round *= 2) {
        const Vector before[] = {rows[lane % side]...};
#pragma unroll
        for (int i = 0; i < side / 2; ++i) {
          rows[2 * i] = zipped<0>(before[i], before[i + side / 2]);
          rows[2 * i + 1] = zipped<side / 2>(before[i], before[i + side / 2]);
        }
      }
#pragma unroll
      for (int i = 0; i < side; ++i) store(to + i * to_step, rows[i]);
    }
  };
};

/// A tile's copy has a spare cache line in each row, so that a column's lines fall in different
/// sets.
template <class Operand>
constexpr i64 spare_elements = cache_line / max(Operand::element_bytes, 1);

/// An operand, seen a tile at a time.
template <i64 width, class Operand>
struct Tiles {
  Operand operand;
  char* copy;

  template <bool is_far, int rank>
  void enter(const Odometer<rank>&, i64, i64) const {}

  template <int rank>
  auto line(const Odometer<rank>& at, i64) const {
    return operand.line(at);
  }

  template <int rank>
  void fetch_ahead(Odometer<rank> at) const {
    constexpr i64 rows_ahead = 4;
    at.index[1] += rows_ahead;
    prefetch<width>(operand.line(at));
  }
};

template <i64 width, class E>
struct Tiles<width, Tensor<E, Step::transposed>> {
  static constexpr i64 row_bytes = width * E::bytes + cache_line;

  Tensor<E, Step::transposed> tensor;
  char* copy;

  template <bool is_far, int rank>
  void enter(const Odometer<rank>& corner, i64 columns, i64 rows) const {
    using Squares = Transpose<E::bytes>;
    const char* from = tensor.address(corner);
    const i64 step = tensor.strides[0] * E::bytes;
    const i64 square_columns = columns & -Squares::width;
    const i64 square_rows = rows & -Squares::side;
    for (i64 i = 0; i < square_columns; i += Squares::width) {
      for (i64 j = 0; j < square_rows; j += Squares::side) {
        if constexpr (is_far)
          Squares::fetch_ahead(from + i * step + j * E::bytes, step, j / Squares::side);
        Squares::run(copy + j * row_bytes + i * E::bytes, row_bytes, from + i * step + j * E::bytes,
                     step);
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

  void fetch_ahead(const auto&) const {}
};

template <int rank, i64 width, i64 height, class Body, class... Operands>
void run_tiles(const i64* sizes, i64 begin, i64 end, Body body, Operands... operands) {
  // A result that is streamed has inputs that come from memory.
  constexpr bool is_far = (requires { operands.operand.streams; } || ...);
  Odometer<rank> tile = odometer<rank>(sizes);
  tile.sizes[0] = (sizes[0] - 1) / width + 1;
  tile.sizes[1] = (sizes[1] - 1) / height + 1;
  for (tile.seek(begin); begin < end; ++begin, tile.template advance<0>()) {
    Odometer<rank> at = tile;
    at.index[0] *= width;
    at.index[1] *= height;
    const i64 columns = min(width, sizes[0] - at.index[0]);
    const i64 rows = min(height, sizes[1] - at.index[1]);
    (operands.template enter<is_far>(at, columns, rows), ...);
    for (i64 row = 0; row < rows; ++row, ++at.index[1]) {
      if constexpr (is_far) (operands.fetch_ahead(at), ...);
      run_line(columns, body, operands.line(at, row)...);
    }
  }
}

template <int rank, i64 width, i64 height, class Body, class... Operands>
void tiles(const i64* sizes, i64 begin, i64 end, Body body, Operands... operands) {
  run_tiles<rank, width, height>(
      sizes, begin, end, body,
      Tiles<width, Operands>{
          operands, Scratch<Operands, (width + spare_elements<Operands>)*height>().bytes}...);
}

}  // namespace kernary::detail
