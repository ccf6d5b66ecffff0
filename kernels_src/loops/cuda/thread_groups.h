// How threads share the rows of a reduction or a row op. A thread group is the threads of a block
// that have the same rows.
//
// Every layout combines a row in the same order, which follows from its length and dtypes. The row
// has a power of two of accumulators, and element i goes to accumulator i modulo their number. The
// accumulators are then combined two by two, as the leaves of a binary tree.
#pragma once

#include "rows.h"

namespace kernary::detail {

template <class T, int lanes>
struct LaneValues {
  T at[lanes];
  T operator[](int lane) const { return at[lane]; }
};

/// Row by row, a thread's lanes are neighbours in one row, and its group is its line of the block.
/// Across rows, each lane is a row, and the group is the thread's column of the block. There a
/// thread may have up to 2^`depth` accumulators, which it fills one after another.
template <int rank, int row_loops, bool across, int lane_count, int depth = 0>
struct Rows {
  static constexpr bool is_across = across;
  static constexpr int lanes = lane_count;
  static constexpr int stack_depth = depth;
  using At = Position<i64, rank>;
  /// The number of groups, of accumulators in a row, its length, sizes[0], then the divisors.
  const i64* shape;

  i64 accumulators() const { return shape[1]; }
  i64 length() const { return shape[2]; }
  static int member() { return across ? threadIdx.y : threadIdx.x; }
  static int members() { return across ? blockDim.y : blockDim.x; }

  static i64 group() {
    return across ? i64{blockIdx.x} * blockDim.x + threadIdx.x
                  : i64{blockIdx.x} * blockDim.y + threadIdx.y;
  }
  /// A spare group must still reach every barrier.
  bool has_rows() const { return group() < shape[0]; }

  /// A group's first element, or the last group's.
  At start(i64 group) const {
    At at{};
    group = min(group, shape[0] - 1);
    if constexpr (across) {
      at.index[0] = group;
      if constexpr (rank > row_loops + 1) {
        at.template place<row_loops + 1, rank>(divide(at.index[0], shape[4], shape[5]), shape + 4);
      }
      at.index[0] *= lanes;
    } else {
      at.template place<row_loops, rank>(group, shape + 4);
    }
    return at;
  }

  /// Element `index` of the row at `start`.
  At element(At start, i64 index) const {
    start.template place<across, across + row_loops>(index, shape + 4);
    return start;
  }

  /// How many lanes have an element, if lane 0 has element `index` of the row at `start`.
  int count(const At& start, i64 index) const {
    return static_cast<int>(min(across ? shape[3] - start.index[0] : length() - index, i64{lanes}));
  }

  /// The lanes' values of an input there.
  template <class T>
  Same<T> read(Same<T> input, const At&, i64) const {
    return input;
  }
  template <class Input>
  auto read(Input input, const At& start, i64 index) const {
    const At at = element(start, index);
    const int some = count(start, index);
    if constexpr (!may_straddle) {
      return fetch<lanes>(input, at, some);
    } else {
      LaneValues<decltype(fetch<1>(input, at, 1)[0]), lanes> values;
      if (at.index[0] + some <= shape[3]) {
        const auto run = fetch<lanes>(input, at, some);
#pragma unroll
        for (int lane = 0; lane < lanes; ++lane) values.at[lane] = run[lane];
      } else {
#pragma unroll
        for (int lane = 0; lane < lanes; ++lane)
          values.at[lane] = fetch<1>(input, element(start, index + min(lane, some - 1)), 1)[0];
      }
      return values;
    }
  }

  /// Writes `value(lane)` there. It is called once for each lane, in order.
  template <class Output, class Value>
  void write(Output output, const At& start, i64 index, Value value) const {
    const At at = element(start, index);
    const int some = count(start, index);
    if constexpr (!may_straddle) {
      put<lanes>(output, at, some, value);
    } else {
      decltype(value(0)) values[lanes];
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) values[lane] = value(lane);
      if (at.index[0] + some <= shape[3])
        return put<lanes>(output, at, some, [&](int lane) { return values[lane]; });
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) {
        if (lane < some)
          put<1>(output, element(start, index + lane), 1, [&](int) { return values[lane]; });
      }
    }
  }

 private:
  /// Whether a thread's lanes may lie in several lines of memory.
  static constexpr bool may_straddle = !across && row_loops > 1;
};

/// The state of the thread in this warp whose number differs by these bits.
template <class State>
State shuffle(State state, int flipped_bits) {
  u32 words[(sizeof(State) + 3) / 4] = {};
  memcpy(words, &state, sizeof state);
#pragma unroll
  for (u32& word : words) word = __shfl_xor_sync(~0U, word, flipped_bits);
  memcpy(&state, words, sizeof state);
  return state;
}

/// States in shared memory, which cannot hold a type that has a constructor.
template <class State, int count>
struct SharedStates {
  /// Every thread of the block must call it.
  static void publish(bool is_giver, unsigned place, State state) {
    Slot slot;
    memcpy(&slot, &state, sizeof state);
    __syncthreads();
    if (is_giver) slots()[place] = slot;
    __syncthreads();
  }
  static State get(unsigned place) {
    const Slot slot = slots()[place];
    State state;
    memcpy(&state, &slot, sizeof state);
    return state;
  }

 private:
  struct alignas(State) Slot {
    Bytes<alignof(State)> words[sizeof(State) / alignof(State)];
  };
  static Slot* slots() {
    __shared__ Slot all[count];
    return all;
  }
};

template <class State>
struct Prefix {
  State before;  ///< Of the members before this one.
  State all;
};

/// Combines the states of each `count` neighbouring members in a binary tree. Row by row, they must
/// be in one warp. Every thread must call it.
template <bool across, class Reducer, class State>
Prefix<State> combine_neighbours(const Reducer& reducer, State state, unsigned count) {
  State before = reducer.identity();
  const auto combine_with = [&](State other, bool is_second) {
    if (is_second) before = reducer.combine(other, before);
    state = reducer.combine(is_second ? other : state, is_second ? state : other);
  };
  if constexpr (across) {
    using Shared = SharedStates<State, block_threads>;
#pragma unroll 1
    for (unsigned bit = 1; bit < count; bit *= 2) {
      Shared::publish(true, threadIdx.y * blockDim.x + threadIdx.x, state);
      combine_with(Shared::get((threadIdx.y ^ bit) * blockDim.x + threadIdx.x),
                   (threadIdx.y & bit) != 0);
    }
  } else {
#pragma unroll
    for (unsigned bit = 1; bit < 32; bit *= 2) {
      if (bit >= count) break;
      combine_with(shuffle(state, bit), (threadIdx.x & bit) != 0);
    }
  }
  return {before, state};
}

/// Combines a state from each member of a group in a binary tree. Every thread must call it.
template <bool across, class Reducer, class State>
State combine_in_group(const Reducer& reducer, State state) {
  state = combine_neighbours<across>(reducer, state, across ? blockDim.y : blockDim.x).all;
  if constexpr (!across) {
    const unsigned warps = blockDim.x / 32;
    if (warps <= 1) return state;
    using Shared = SharedStates<State, 32>;
    Shared::publish(threadIdx.x % 32 == 0, threadIdx.y * warps + threadIdx.x / 32, state);
    state = Shared::get(threadIdx.y * warps + (threadIdx.x & (warps - 1)));
    state = combine_neighbours<false>(reducer, state, warps).all;
  }
  return state;
}

/// Combines the leaves of a binary tree as they come, in the way that a binary counter carries.
template <class State, int depth>
struct LeafStack {
  State levels[depth];

  /// Returns the total of the largest whole subtree that ends with this leaf.
  template <class Reducer>
  State add(const Reducer& reducer, int leaf, State state) {
    bool carries = true;
    // Unrolled, so that the levels stay in registers.
#pragma unroll
    for (int level = 0; level < depth; ++level) {
      const bool is_second = (leaf >> level & 1) != 0;
      if (carries && is_second) state = reducer.combine(levels[level], state);
      if (carries && !is_second) levels[level] = state;
      carries = carries && is_second;
    }
    return state;
  }
};

/// Calls `visit(index, step)` for each index from `first` up to `end`. If there are known to be so
/// many `steps` at most, each has its own code, in which `step` is a constant. Else `step` is 0.
template <int steps, int unrolled, class Visit>
void each_step(i64 first, i64 end, i64 stride, Visit visit) {
  if constexpr (steps != 0) {
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      const int index = static_cast<int>(first) + step * static_cast<int>(stride);
      if (index < static_cast<int>(end)) visit(index, step);
    }
  } else {
#pragma unroll unrolled
    for (i64 index = first; index < end; index += stride) visit(index, 0);
  }
}

/// Some elements of a row, whose accumulators are shared among so many blocks.
struct Span {
  i64 begin;
  i64 end;
  unsigned block = 0;
  unsigned blocks = 1;
};

/// Folds this block's share of the accumulators of a group's rows, and leaves each lane's total in
/// `states`. `add(index, step)` must combine into `states` the elements that the lanes have there.
template <int steps, int unrolled, class Rows, class Reducer, class State, class Add>
void fold_accumulators(const Rows& rows, Span span, const Reducer& reducer,
                       State (&states)[Rows::lanes], Add add) {
  constexpr int lanes = Rows::lanes;
  const i64 worker = i64{span.block} * rows.members() + rows.member();
  const auto accumulate = [&](i64 first) {
#pragma unroll
    for (State& state : states) state = reducer.identity();
    each_step<steps, unrolled>(span.begin + first, rows.has_rows() ? span.end : 0,
                               rows.accumulators(), add);
  };
  if constexpr (Rows::is_across) {
    const int own = static_cast<int>(rows.accumulators()) / (span.blocks * rows.members());
    LeafStack<State, Rows::stack_depth> stacks[lanes] = {};
#pragma unroll 1
    for (int leaf = 0; leaf < own; ++leaf) {
      accumulate(worker * own + leaf);
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane)
        states[lane] = stacks[lane].add(reducer, leaf, states[lane]);
    }
#pragma unroll
    for (State& state : states) state = combine_in_group<true>(reducer, state);
  } else {
    accumulate(worker * lanes);
#pragma unroll
    for (int gap = 1; gap < lanes; gap *= 2) {
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) {
        if (lane % (2 * gap) == 0) states[lane] = reducer.combine(states[lane], states[lane + gap]);
      }
    }
    const State all = combine_in_group<false>(reducer, states[0]);
#pragma unroll
    for (State& state : states) state = all;
  }
}

}  // namespace kernary::detail
