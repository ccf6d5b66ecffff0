// The kernel of a foreach op. Each block works on one item, which it finds in the parameter.
#pragma once

#include "rows.h"

namespace kernary::detail {

/// A tensor with one value is read once, so that what the body makes of it can leave the loop.
template <int rank, class Operand>
Operand settled(Operand operand) {
  return operand;
}
template <int rank, class E>
  requires(rank == 1)
auto settled(Tensor<E, Step::fixed> tensor) {
  return fetch<1>(tensor, Position<i64, 1>(0, nullptr), 1);
}

template <int rank, int lanes, int steps_per_thread, class Body, class Output, class... Inputs>
void rows_in_steps(i64 unit, const i64* shape, Body body, Output output, Inputs... inputs) {
  [&](auto... operands) {
#pragma unroll 1
    for (int step = 0; step < steps_per_thread; ++step) {
      rows<rank, lanes>(unit + step * block_threads, shape, body, output, operands...);
    }
  }(settled<rank>(inputs)...);
}

/// The first operand is how many there are, and the items' follow the shared ones. An item's first
/// integer is its first block.
template <int shared_operands, int item_operands, int item_integers, int steps_per_thread,
          class Operand, class Run>
void each_item(const Operand* operands, const i64* integers, Run run) {
  int item = 0;
  for (int beyond = (static_cast<int>(operands[0].integer) - shared_operands) / item_operands;
       item + 1 < beyond;) {
    const int middle = (item + beyond) / 2;
    (integers[middle * item_integers] <= blockIdx.x ? item : beyond) = middle;
  }
  integers += item * item_integers;
  run(operands + shared_operands + item * item_operands, integers,
      (blockIdx.x - integers[0]) * (steps_per_thread * block_threads) + threadIdx.x);
}

}  // namespace kernary::detail
