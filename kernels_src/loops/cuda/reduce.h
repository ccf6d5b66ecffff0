// The kernels of a reduction. Blocks with the same x and different y have different accumulators of
// the same rows, and `join_parts` finishes the tree.
#pragma once

#include "thread_groups.h"

namespace kernary::detail {

template <class Rows, class Body, class Output, class... Inputs>
void reduce(Rows rows, Split split, Body body, Output output, Inputs... inputs) {
  using State = typename Body::State;
  constexpr int lanes = Rows::lanes;
  State states[lanes];
  const auto start = rows.start(rows.group());
  const Span span{0, rows.length(), blockIdx.y, gridDim.y};
  fold_accumulators<0, 4>(rows, span, body, states, [&](i64 index, int) {
    const int count = rows.count(start, index);
    [&](auto... runs) {
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) {
        if (lane < count) states[lane] = body.combine(states[lane], body(runs[lane]...));
      }
    }(rows.read(inputs, start, index)...);
  });
  if (!rows.has_rows() || rows.member() != 0) return;

  constexpr int results = Rows::is_across ? lanes : 1;
  const int count = Rows::is_across ? rows.count(start, 0) : 1;
  if (split.parts == 1) {
    return put<results>(output, start, count, [&](int lane) {
      return body.finish(lane < count ? states[lane] : states[0], rows.length());
    });
  }
  i64 row = rows.group();
  if constexpr (Rows::is_across) {
    i64 run = row;
    row = divide(run, rows.shape[4], rows.shape[5]) * rows.shape[3] + start.index[0];
  }
#pragma unroll
  for (int lane = 0; lane < results; ++lane) {
    if (lane < count)
      static_cast<State*>(split.states)[(row + lane) * split.parts + blockIdx.y] = states[lane];
  }
}

/// Finishes the rows that were reduced in parts. Each line of the block takes one row, and each of
/// its threads up to 2^`depth` parts.
template <int depth, class Rows, class Body, class Output>
void join_parts(Rows rows, Split split, Body body, Output output) {
  using State = typename Body::State;
  const i64 row = i64{blockIdx.x} * blockDim.y + threadIdx.y;
  const bool has_row = row < rows.shape[0];
  const int own = static_cast<int>(split.parts) / blockDim.x;
  const State* parts = static_cast<const State*>(split.states) + row * split.parts;
  State state = body.identity();
  LeafStack<State, depth> stack = {};
#pragma unroll 1
  for (int leaf = 0; has_row && leaf < own; ++leaf)
    state = stack.add(body, leaf, parts[threadIdx.x * own + leaf]);
  state = combine_in_group<false>(body, state);
  if (!has_row || threadIdx.x != 0) return;
  put<1>(output, rows.start(row), 1, [&](int) { return body.finish(state, rows.length()); });
}

}  // namespace kernary::detail
