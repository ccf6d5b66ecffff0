// The operands that the loop templates of every backend have in common.
#pragma once

#include "body.h"

namespace kernary::detail {

/// How a tensor moves along a dimension.
enum class Step {
  dense,       ///< On to the next element in memory.
  fixed,       ///< Not at all: it is broadcast.
  strided,     ///< By a stride that is known at run time.
  transposed,  ///< As `strided`, while it is dense along dimension 1.
};

/// How many parts each row of a reduction has, and where their states wait if it has several.
struct Split {
  i64 parts;
  void* states;
};

/// The operand that gives each element's place in its row, or in an elementwise op's result.
template <Step step>
struct Indices {
  static constexpr i64 element_bytes = sizeof(i64);
  const i64* strides;

  struct Steps {
    i64 first;
    i64 stride;
    i64 operator[](i64 i) const { return first + i * stride; }
    Steps from(i64 i) const { return {(*this)[i], stride}; }
  };

  template <class Position>
  Steps line(const Position& at) const {
    constexpr int rank = Position::dims;
    i64 first = 0;
#pragma unroll
    for (int dim = 0; dim < rank; ++dim) first += at.index[dim] * strides[dim];
    return {first, step == Step::dense ? 1 : step == Step::fixed ? 0 : strides[0]};
  }
};

/// Several outputs that act as one. The value that they are given is a `Together`.
template <class First, class Rest>
struct Outputs {
  static constexpr i64 element_bytes = 0;
  First first;
  Rest rest;

  template <class Position>
  auto line(const Position& at) const {
    return Outputs<decltype(first.line(at)), decltype(rest.line(at))>{first.line(at),
                                                                      rest.line(at)};
  }
  template <class Values>
  void set(i64 i, Values values) const {
    first.set(i, values.first);
    rest.set(i, values.rest);
  }
};

template <class First, class... Rest>
auto outputs(First first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return first;
  } else {
    return Outputs<First, decltype(outputs(rest...))>{first, outputs(rest...)};
  }
}

/// The tensor that starts so many elements further on.
template <class Tensor>
Tensor shifted(Tensor tensor, i64 elements) {
  tensor.data = static_cast<char*>(tensor.data) + elements * Tensor::element_bytes;
  return tensor;
}

}  // namespace kernary::detail
