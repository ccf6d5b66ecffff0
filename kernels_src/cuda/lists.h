// The kernel of a foreach op. Each block works on one item, which it finds in the parameter.
#pragma once

#include "rows.h"

namespace kernary::detail {

constexpr int steps_per_thread = 4;

template <int lanes, class First, class Rest, class Index, int rank, class Value>
void put(Together<First, Rest> outputs, const Position<Index, rank>& position, int count,
         Value value) {
  decltype(value(0)) values[lanes];
#pragma unroll
  for (int lane = 0; lane < lanes; ++lane) values[lane] = value(lane);
  put<lanes>(outputs.first, position, count, [&](int lane) { return values[lane].first; });
  put<lanes>(outputs.rest, position, count, [&](int lane) { return values[lane].rest; });
}

template <class E, Step step>
Tensor<E, step> shifted(Tensor<E, step> tensor, i64 elements) {
  return {static_cast<char*>(tensor.data) + elements * E::bytes, tensor.strides};
}

/// The first operand is how many there are, and the items' follow the shared ones. An item's first
/// integer is its first block.
template <int shared_operands, int item_operands, int item_integers, class Operand, class Run>
void each_item(const Operand* operands, const i64* integers, Run run) {
  int item = 0;
  for (int beyond = (static_cast<int>(operands[0].integer) - shared_operands) / item_operands;
       item + 1 < beyond;) {
    const int middle = (item + beyond) / 2;
    (integers[middle * item_integers] <= blockIdx.x ? item : beyond) = middle;
  }
  integers += item * item_integers;
  const i64 first = (blockIdx.x - integers[0]) * (steps_per_thread * block_threads) + threadIdx.x;
#pragma unroll 1
  for (int step = 0; step < steps_per_thread; ++step) {
    run(operands + shared_operands + item * item_operands, integers, first + step * block_threads);
  }
}

}  // namespace kernary::detail
