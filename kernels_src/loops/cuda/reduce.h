// The kernels of a reduction. Blocks with the same x and different y take turns along the same
// rows.
#pragma once

#include "thread_groups.h"

namespace kernary::detail {

template <int lanes, Step step, int rank>
typename Indices<step>::Steps fetch(Indices<step> indices, const Position<i64, rank>& at, int) {
  return indices.line(at);
}

template <class Rows, class Body, class Output, class... Inputs>
void reduce(Rows rows, Split split, Body body, Output output, Inputs... inputs) {
  using State = typename Body::State;
  constexpr int lanes = Rows::lanes;
  State states[lanes];
#pragma unroll
  for (State& state : states) state = body.identity();
  const auto start = rows.start(rows.team());
  const i64 steps = rows.has_rows() ? rows.steps() : 0;
#pragma unroll 4
  for (i64 step = i64{blockIdx.y} * rows.members() + rows.member(); step < steps;
       step += gridDim.y * rows.members()) {
    auto at = start;
    const int count = rows.seek(at, step);
    [&](auto... runs) {
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) {
        if (lane < count) states[lane] = body.combine(states[lane], body(runs[lane]...));
      }
    }(fetch<lanes>(inputs, at, count)...);
  }
  combine_lanes<Rows>(body, states);
  if (!rows.has_rows() || rows.member() != 0) return;

  constexpr int results = Rows::is_across ? lanes : 1;
  const int count = Rows::is_across ? rows.count(start) : 1;
  if (split.parts == 1) {
    return put<results>(output, start, count, [&](int lane) {
      return body.finish(lane < count ? states[lane] : states[0], rows.length());
    });
  }
  i64 row = rows.team();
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

/// Finishes the rows that were reduced in parts. Each warp takes one.
template <class Rows, class Body, class Output>
void join_parts(Rows rows, Split split, Body body, Output output) {
  using State = typename Body::State;
  const i64 row = i64{blockIdx.x} * blockDim.y + threadIdx.y;
  const bool has_row = row < rows.shape[0];
  State state = body.identity();
  for (i64 part = threadIdx.x; has_row && part < split.parts; part += 32) {
    state = body.combine(state, static_cast<const State*>(split.states)[row * split.parts + part]);
  }
  state = combine_in_team<false>(body, state).all;
  if (!has_row || threadIdx.x != 0) return;
  put<1>(output, rows.start(row), 1, [&](int) { return body.finish(state, rows.length()); });
}

}  // namespace kernary::detail
