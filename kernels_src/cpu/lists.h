// The loop of a foreach op. A unit of work is one element, of all the items laid end to end.
#pragma once

#include "rows.h"

namespace kernary::detail {

template <class First, class Rest>
struct Lines {
  First first;
  Rest rest;

  template <class Values>
  void set(i64 i, Values values) const {
    first.set(i, values.first);
    rest.set(i, values.rest);
  }
};

template <class First, class Rest, int rank>
auto line_of(const Together<First, Rest>& outputs, const Odometer<rank>& at) {
  const auto first = line_of(outputs.first, at);
  const auto rest = line_of(outputs.rest, at);
  return Lines<decltype(first), decltype(rest)>{first, rest};
}

template <class E, Step step>
Tensor<E, step> shifted(Tensor<E, step> tensor, i64 elements) {
  return {static_cast<char*>(tensor.data) + elements * E::bytes, tensor.strides};
}

/// The items' operands follow the shared ones. An item's first integer is its count of elements.
template <int shared_operands, int item_operands, int item_integers, class Operand, class Run>
void each_item(const Operand* operands, const i64* integers, i64 begin, i64 end, Run run) {
  for (operands += shared_operands; end > 0; operands += item_operands, integers += item_integers) {
    const i64 count = integers[0];
    if (begin < count && count != 0) run(operands, integers, max(begin, i64{0}), min(end, count));
    begin -= count;
    end -= count;
  }
}

}  // namespace kernary::detail
