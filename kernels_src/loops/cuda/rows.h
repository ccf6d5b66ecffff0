// The general elementwise kernel. Each thread takes `lanes` neighbours along dimension 0.
//
// It moves them in one instruction of up to 128 bits if that operand's address allows, and else one
// by one. So one kernel serves every alignment, and a recipe need not know any.
#pragma once

#include "operands.h"

namespace kernary::detail {

template <class Tensor, int lanes>
struct Run {
  using Stored = typename Tensor::Stored;
  using Packed = Bytes<lanes * sizeof(Stored)>;
  struct Items {
    Stored at[lanes];
  } items;

  auto operator[](int lane) const { return Tensor::decode(items.at[lane]); }

  static bool moves_whole(const Stored* address, int count) {
    return sizeof(Items) == sizeof(Packed) && count == lanes &&
           reinterpret_cast<u64>(address) % sizeof(Packed) == 0;
  }
};

template <int lanes, class T, class Index, int rank>
Same<T> fetch(Same<T> operand, const Position<Index, rank>&, int) {
  return operand;
}

template <int lanes, Step step, class Index, int rank>
auto fetch(Indices<step> indices, const Position<Index, rank>& position, int count) {
  struct Steps {
    typename Indices<step>::Steps all;
    int count;
    i64 operator[](int lane) const { return all[min(lane, count - 1)]; }
  };
  return Steps{indices.line(position), count};
}

template <int lanes, class E, Step step, class Index, int rank>
auto fetch(Tensor<E, step> tensor, const Position<Index, rank>& position, int count) {
  using Fetched = Run<Tensor<E, step>, lanes>;
  const auto* first = tensor.at(position);
  if constexpr (step == Step::fixed) {
    return same(tensor.decode(*first));
  } else {
    Fetched run;
    if (step == Step::dense && Fetched::moves_whole(first, count)) {
      const auto packed = *reinterpret_cast<const typename Fetched::Packed*>(first);
      memcpy(&run.items, &packed, sizeof packed);
    } else {
      // Spare lanes repeat the last element, so that the body never sees made-up data.
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) {
        run.items.at[lane] = first[min(lane, count - 1) * tensor.template inner_stride<Index>()];
      }
    }
    return run;
  }
}

/// Writes `value(lane)` for the first `count` lanes.
template <int lanes, class E, Step step, class Index, int rank, class Value>
void put(Tensor<E, step> output, const Position<Index, rank>& position, int count, Value value) {
  using Result = Run<Tensor<E, step>, lanes>;
  Result run;
#pragma unroll
  for (int lane = 0; lane < lanes; ++lane) run.items.at[lane] = output.encode(value(lane));
  auto* first = output.at(position);
  if (step == Step::dense && Result::moves_whole(first, count)) {
    typename Result::Packed packed;
    memcpy(&packed, &run.items, sizeof packed);
    machine::store_whole(reinterpret_cast<typename Result::Packed*>(first), packed);
    return;
  }
#pragma unroll
  for (int lane = 0; lane < lanes; ++lane) {
    if (lane < count) first[lane * output.template inner_stride<Index>()] = run.items.at[lane];
  }
}

template <int lanes, class First, class Rest, class Index, int rank, class Value>
void put(Outputs<First, Rest> all, const Position<Index, rank>& position, int count, Value value) {
  decltype(value(0)) values[lanes];
#pragma unroll
  for (int lane = 0; lane < lanes; ++lane) values[lane] = value(lane);
  put<lanes>(all.first, position, count, [&](int lane) { return values[lane].first; });
  put<lanes>(all.rest, position, count, [&](int lane) { return values[lane].rest; });
}

template <int lanes, class Index, int rank, class Body, class Output, class... Inputs>
void finish(const Position<Index, rank>& position, int count, Body body, Output output,
            Inputs... inputs) {
  put<lanes>(output, position, count, [&](int lane) { return body(inputs[lane]...); });
}

/// `shape` is the number of units, sizes[0], then the divisors.
template <int rank, int lanes, class Index, class Body, class Output, class... Inputs>
void rows(Index unit, const i64* shape, Body body, Output output, Inputs... inputs) {
  if (unit >= static_cast<Index>(shape[0])) return;
  Position<Index, rank> position(unit, shape + 2);
  position.index[0] *= lanes;
  const int count =
      static_cast<int>(min(static_cast<Index>(shape[1]) - position.index[0], Index{lanes}));
  finish<lanes>(position, count, body, output, fetch<lanes>(inputs, position, count)...);
}

}  // namespace kernary::detail
