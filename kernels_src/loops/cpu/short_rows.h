// The elementwise loop for rows too short to fill a vector, whose `width` is a constant.
//
// It treats a block of `height` rows as one line. An operand whose rows do not follow one another
// in memory goes through a copy in which they do. A unit of work is one row.
#pragma once

#include "streams.h"

namespace kernary::detail {

/// An operand, seen a block at a time.
template <i64 width, class Operand>
struct Blocks {
  Operand operand;
  char* copy;

  template <int rank>
  Operand read(const Odometer<rank>&, i64) const {
    return operand;
  }

  // For several outputs or a streamed one, whose rows must follow one another.
  template <int rank>
  auto to_write(const Odometer<rank>& at) const {
    return operand.line(at);
  }
  template <int rank>
  void written(const Odometer<rank>&, i64) const {}
};

template <i64 width, class E, Step inner, Step outer>
struct Blocks<width, Tensor<E, inner, outer>> {
  static constexpr bool is_flat = inner == outer && (inner == Step::dense || inner == Step::fixed);

  Tensor<E, inner, outer> tensor;
  char* copy;
  const char* copied_from = nullptr;
  i64 copied_rows = 0;

  template <int rank>
  auto read(const Odometer<rank>& at, i64 rows) {
    if constexpr (is_flat) {
      return tensor.line(at);
    } else {
      // One row that is broadcast down the block is copied once, and serves the next blocks too.
      char* start = tensor.address(at);
      if (outer != Step::fixed || start != copied_from || rows > copied_rows) {
        transfer<true>(start, rows);
        copied_from = start;
        copied_rows = rows;
      }
      return Line<E>{copy, 1};
    }
  }

  template <int rank>
  Line<E> to_write(const Odometer<rank>& at) const {
    return {is_flat ? tensor.address(at) : copy, 1};
  }

  template <int rank>
  void written(const Odometer<rank>& at, i64 rows) const {
    if constexpr (!is_flat) transfer<false>(tensor.address(at), rows);
  }

 private:
  template <bool inward>
  void transfer(char* start, i64 rows) const {
    const i64 row_step = tensor.strides[1] * E::bytes;
    const i64 step = tensor.inner_stride() * E::bytes;
#pragma clang loop vectorize(disable)
    for (i64 row = 0; row < rows; ++row, start += row_step) {
      char* flat = copy + row * width * E::bytes;
      if constexpr (inner == Step::dense) {
        __builtin_memcpy_inline(inward ? flat : start, inward ? start : flat, width * E::bytes);
      } else if constexpr (inward && inner == Step::fixed && E::bytes <= 8) {
        // One broadcast and one store, where the loop below would have a store for each element.
        using Word = unsigned _BitInt(8 * E::bytes);
        using Row = Word __attribute__((ext_vector_type(width)));
        const Row row_of_copies = machine::load<Word>(start);
        __builtin_memcpy_inline(flat, &row_of_copies, width * E::bytes);
      } else {
        char first[E::bytes];
        if constexpr (inner == Step::fixed) copy_element<E>(first, start);
#pragma unroll
        for (i64 i = 0; i < width; ++i) {
          char* there = inner == Step::fixed ? first : start + i * step;
          copy_element<E>(inward ? flat + i * E::bytes : there,
                          inward ? there : flat + i * E::bytes);
        }
      }
    }
  }
};

template <int rank, i64 width, i64 height, class Body, class Output, class... Inputs>
void run_blocks(const i64* sizes, i64 begin, i64 end, Body body, Output output, Inputs... inputs) {
  Odometer<rank> at = odometer<rank>(sizes);
  at.sizes[0] = 1;
  at.seek(begin);
  while (begin < end) {
    const i64 rows = min(min(at.sizes[1] - at.index[1], end - begin), height);
    run_line(rows * width, body, output.to_write(at), inputs.read(at, rows)...);
    output.written(at, rows);
    begin += rows;
    at.index[1] += rows - 1;
    at.template advance<1>();
  }
}

template <int rank, i64 width, i64 height, class Body, class... Operands>
void short_rows(const i64* sizes, i64 begin, i64 end, Body body, Operands... operands) {
  run_blocks<rank, width, height>(
      sizes, begin, end, body,
      Blocks<width, Operands>{operands, Scratch<Operands, width * height>().bytes}...);
}

}  // namespace kernary::detail
