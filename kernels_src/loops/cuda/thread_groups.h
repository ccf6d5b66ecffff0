// How threads share rows, in a reduction or a row op. A team is the threads that have the same
// rows.
#pragma once

#include "rows.h"

namespace kernary::detail {

/// Along rows, a thread's lanes are neighbours in one row, and its team is its line of the block.
/// Across them, each lane is a row, and the team is the thread's column of the block.
template <int rank, int row_loops, bool across, int lane_count>
struct Rows {
  static constexpr bool is_across = across;
  static constexpr int lanes = lane_count;
  using At = Position<i64, rank>;
  /// The number of teams, the steps in a row, its length, sizes[0], then the divisors.
  const i64* shape;

  i64 steps() const { return shape[1]; }
  i64 length() const { return shape[2]; }
  static int member() { return across ? threadIdx.y : threadIdx.x; }
  static int members() { return across ? blockDim.y : blockDim.x; }

  static i64 team() {
    return across ? i64{blockIdx.x} * blockDim.x + threadIdx.x
                  : i64{blockIdx.x} * blockDim.y + threadIdx.y;
  }
  /// A spare team must still reach every barrier.
  bool has_rows() const { return team() < shape[0]; }

  /// A team's first element, or the last team's.
  At start(i64 team) const {
    At at{};
    team = min(team, shape[0] - 1);
    if constexpr (across) {
      at.index[0] = team;
      if constexpr (rank > row_loops + 1) {
        at.template place<row_loops + 1, rank>(divide(at.index[0], shape[4], shape[5]), shape + 4);
      }
      at.index[0] *= lanes;
    } else {
      at.template place<row_loops, rank>(team, shape + 4);
    }
    return at;
  }

  /// Moves within the rows, and returns how many lanes have an element there.
  int seek(At& at, i64 step) const {
    at.template place<across, across + row_loops>(step, shape + 4);
    if constexpr (!across) at.index[0] *= lanes;
    return count(at);
  }
  int count(const At& at) const {
    return static_cast<int>(min(shape[3] - at.index[0], i64{lanes}));
  }

  /// The place in its row of lane 0's element.
  i64 index(const At& at, i64 step) const {
    if constexpr (across) return step;
    i64 run = step;
    return (row_loops == 1 ? 0 : divide(run, shape[4], shape[5]) * shape[3]) + at.index[0];
  }
};

template <class State>
State exchange(State state, int flipped_bits) {
  u32 words[(sizeof(State) + 3) / 4] = {};
  memcpy(words, &state, sizeof state);
#pragma unroll
  for (u32& word : words) word = __shfl_xor_sync(~0U, word, flipped_bits);
  memcpy(&state, words, sizeof state);
  return state;
}

template <class State>
struct TeamResult {
  State before;  ///< Of the members before this one.
  State all;
};

/// Combines a state from each member, in the same order for all. Every thread must call it.
template <bool across, class Reducer, class State>
TeamResult<State> combine_in_team(const Reducer& reducer, State state) {
  State before = reducer.identity();
  if constexpr (!across) {
#pragma unroll
    for (unsigned bit = 1; bit < 32; bit *= 2) {
      if (bit >= blockDim.x) break;
      const State other = exchange(state, bit);
      const bool is_second = (threadIdx.x & bit) != 0;
      if (is_second) before = reducer.combine(other, before);
      state = reducer.combine(is_second ? other : state, is_second ? state : other);
    }
  }
  // What is left to combine is a state from each warp, or across rows from each thread.
  const unsigned count = across ? blockDim.y : blockDim.x / 32;
  if (count <= 1) return {before, state};
  const unsigned own = across ? threadIdx.y : threadIdx.x / 32;
  const unsigned first = across ? threadIdx.x : threadIdx.y * count;
  const unsigned step = across ? blockDim.x : 1;
  struct alignas(State) Slot {
    Bytes<alignof(State)> words[sizeof(State) / alignof(State)];
  };
  __shared__ Slot slots[across ? block_threads : 32];
  Slot slot;
  memcpy(&slot, &state, sizeof state);
  __syncthreads();
  if (across || threadIdx.x % 32 == 0) slots[first + own * step] = slot;
  __syncthreads();
  // In groups, so that no sum has many terms.
  constexpr unsigned group = 8;
  State all = reducer.identity();
#pragma unroll 1
  for (unsigned start = 0; start < count; start += group) {
    State some = reducer.identity();
#pragma unroll 1
    for (unsigned i = start; i < min(start + group, count); ++i) {
      if (i == own) before = reducer.combine(reducer.combine(all, some), before);
      slot = slots[first + i * step];
      memcpy(&state, &slot, sizeof state);
      some = reducer.combine(some, state);
    }
    all = reducer.combine(all, some);
  }
  return {before, all};
}

/// Combines a pass's lanes over the team. Along a row, every lane gets the one result.
template <class Rows, class Reducer, class State>
void combine_lanes(const Reducer& reducer, State (&states)[Rows::lanes]) {
  if constexpr (Rows::is_across) {
#pragma unroll
    for (State& state : states) state = combine_in_team<true>(reducer, state).all;
  } else {
    State own = states[0];
#pragma unroll
    for (int lane = 1; lane < Rows::lanes; ++lane) own = reducer.combine(own, states[lane]);
    own = combine_in_team<false>(reducer, own).all;
#pragma unroll
    for (State& state : states) state = own;
  }
}

}  // namespace kernary::detail
