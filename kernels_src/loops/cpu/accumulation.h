// The one order in which a CPU combines a row's elements. It follows from the row's length and the
// type of the state, so a row gives the same bits whichever loop or thread meets it.
//
// A row is cut into chunks, of which the last also takes what is left over. Within a chunk:
//
//  - Fewer than 8 elements are combined one by one, starting from the identity.
//  - More than 128 are dealt out to the wide lanes, in whole steps of one element for each lane. A
//    lane combines a run of 16 steps from the identity, and adds each run to those before it. The
//    upper half of the lanes is then combined with the lower, until 8 are left.
//  - The rest, or all of a chunk of 8 to 128, are dealt out to those 8 lanes. A last, partial step
//    goes to the last lanes. These are then halved until one is left.
//
// The three functions below each follow that order, in a way that suits one layout.
#pragma once

#include "lanes.h"

namespace kernary::detail {

constexpr int narrow_lanes = 8;
/// From a table, because LLVM would compare a loop's own counter in 64 bits.
constexpr i32 lane_numbers[narrow_lanes] = {0, 1, 2, 3, 4, 5, 6, 7};
/// Enough to keep the adders busy, and few enough that the states stay in registers.
template <class State>
constexpr int wide_lanes = sizeof(State) > 16                                   ? 8
                           : sizeof(State) > 8 || States<State, 1>::widest == 8 ? 16
                                                                                : 32;
/// No lane combines more values than this one by one, so that rounding errors stay small.
constexpr i64 steps_in_a_run = 16;
constexpr i64 longest_short_row = narrow_lanes * steps_in_a_run;
/// The most elements that `fold_in_registers` reads at once.
constexpr i64 longest_piece = 32 * steps_in_a_run;

/// The lengths of row that a kernel has code for. A `most` of 0 is no bound.
template <i64 least, i64 most, i64 chunk_length>
struct Lengths {
  static constexpr i64 shortest = least;
  static constexpr i64 longest = most == 0 ? highest<i32> : most;
  static constexpr i64 chunk = chunk_length;
  static constexpr bool is_short = longest <= longest_short_row;
  static constexpr bool has_chunks = longest >= 2 * chunk;

  template <class State>
  static constexpr int lanes = is_short ? narrow_lanes : wide_lanes<State>;

  /// The length of a row, as a constant if there is only one.
  static i64 known(i64 length) { return shortest == longest ? longest : length; }
  /// The length of the chunk that starts at element `first`.
  static i64 chunk_at(i64 first, i64 length) {
    return has_chunks && length - first >= 2 * chunk ? chunk : length - first;
  }
  /// How many of a chunk's elements go to the wide lanes.
  template <class State>
  static i64 wide_part(i64 count) {
    return is_short || count <= longest_short_row ? 0 : count & -wide_lanes<State>;
  }
};

template <int count, int left, class Reducer, class States>
void fold_halves(const Reducer& reducer, States& states) {
  if constexpr (count > left) {
    each_lane<count / 2, States::widest>(
        [&](i64 i) { states.set(i, reducer.combine(states[i], states[i + count / 2])); });
    fold_halves<count / 2, left>(reducer, states);
  }
}

/// Folds a chunk of one row, with its lanes in vector registers.
///
/// `read(first, count)` gives a piece of the chunk, as a function whose value at (i, j) is that of
/// element first + i + j. Some values are asked for twice, unless each must be computed `once`, as
/// in a scan. `before_step(first)` may prefetch. `widest` is the size of the widest number
/// involved. This takes 8 elements at least, and stops before the last 8 lanes are halved.
template <class Lengths, int widest, class Reducer, class Read, class BeforeStep>
auto fold_to_narrow_lanes(const Reducer& reducer, i64 count, bool once, Read read,
                          BeforeStep before_step) {
  using State = typename Reducer::State;
  constexpr int lanes = Lengths::template lanes<State>;
  const i64 wide = Lengths::template wide_part<State>(count);
  States<State, lanes> totals;
  each_lane<lanes, widest>([&](i64 lane) { totals.set(lane, reducer.identity()); });
  if constexpr (!Lengths::is_short) {
#pragma clang loop unroll(disable)
    for (i64 done = 0; done < wide; done += steps_in_a_run * lanes) {
      const i64 size = min(wide - done, steps_in_a_run * lanes);
      const auto value = read(done, size);
      States<State, lanes> run;
      each_lane<lanes, widest>([&](i64 lane) { run.set(lane, reducer.identity()); });
#pragma clang loop unroll(disable)
      for (i64 step = 0; step < size; step += lanes) {
        before_step(done + step);
        each_lane<lanes, widest>(
            [&](i64 lane) { run.set(lane, reducer.combine(run[lane], value(step, lane))); });
      }
      each_lane<lanes, widest>([&](i64 lane) {
        totals.set(lane, done == 0 ? run[lane] : reducer.combine(totals[lane], run[lane]));
      });
    }
    if (wide != 0) fold_halves<lanes, narrow_lanes>(reducer, totals);
  }

  const i64 start = Lengths::is_short ? 0 : min(wide, count - narrow_lanes);
  const i64 end = count - start;
  const auto value = read(start, end);
  // A partial step ends with the chunk, and leaves out the lanes that overlap the step before.
  const auto add_step = [&](i64 first, i32 repeated) {
    each_lane<narrow_lanes, widest>([&](i64 lane) {
      const bool is_own = lane_numbers[lane] >= repeated;
      const State own = once && !is_own ? reducer.identity() : value(first, lane);
      const State before = totals[lane];
      const State after = reducer.combine(before, own);
      totals.set(lane, is_own ? after : before);
    });
  };
  if constexpr (Lengths::is_short) {
    const i64 whole = end & -narrow_lanes;
    i64 done = 0;
#pragma clang loop unroll(disable)
    do {
      each_lane<narrow_lanes, widest>(
          [&](i64 lane) { totals.set(lane, reducer.combine(totals[lane], value(done, lane))); });
    } while ((done += narrow_lanes) != whole);
    if (whole != end) add_step(end - narrow_lanes, whole + narrow_lanes - end);
  } else {
    // One copy of the body serves whole steps too, which saves time in the compiler.
#pragma clang loop unroll(disable)
    for (i64 done = wide - start; done < end; done += narrow_lanes) {
      const i64 first = min(done, end - narrow_lanes);
      add_step(first, done - first);
    }
  }
  return totals;
}

/// The whole fold, for any number of elements.
template <class Lengths, int widest, class Reducer, class Read, class BeforeStep>
auto fold_in_registers(const Reducer& reducer, i64 count, bool once, Read read,
                       BeforeStep before_step) {
  if constexpr (Lengths::shortest < narrow_lanes) {
    if (count < narrow_lanes) {
      const auto value = read(0, count);
      typename Reducer::State state = reducer.identity();
#pragma clang loop vectorize(disable)
      for (i64 i = 0; i < count; ++i) state = reducer.combine(state, value(0, i));
      return state;
    }
  }
  auto totals = fold_to_narrow_lanes<Lengths, widest>(reducer, count, once, read, before_step);
  fold_halves<narrow_lanes, 1>(reducer, totals);
  return totals[0];
}

/// What halving leaves in `lane` once `left` lanes remain, of the 8 that `state(lane)` gives. It is
/// scalar code, so that each lane of a vector can take a row.
template <int left = 1, class Reducer>
auto halved(const Reducer& reducer, auto state, int lane = 0) {
  if constexpr (left == narrow_lanes) {
    return state(lane);
  } else {
    return reducer.combine(halved<2 * left>(reducer, state, lane),
                           halved<2 * left>(reducer, state, lane + left));
  }
}

/// Room for `fold_in_memory` to fold so many rows.
template <class Lengths, class State, i64 rows>
using LaneStates =
    States<State, (Lengths::is_short ? 1 : 2) * Lengths::template lanes<State> * rows>;

/// Folds a chunk of each of several rows, meeting the elements in order. Lane `l` of row `r` is
/// `states[l * rows + r]`, and lane 0 is left with the result.
///
/// `add(lane, first, lanes, steps)` must take so many steps from element `first`, each of which
/// combines the next `lanes` elements of every row into the lanes from `lane` on.
template <class Lengths, int vector_lanes, class Reducer, class LaneStates, class Add>
void fold_in_memory(const Reducer& reducer, i64 count, i64 rows, LaneStates& states, Add add) {
  using State = typename Reducer::State;
  const i64 wide = Lengths::template wide_part<State>(count);
  i64 lanes = wide != 0 ? wide_lanes<State> : count < narrow_lanes ? 1 : narrow_lanes;
  i64 done = 0;
#pragma clang loop unroll(disable)
  do {
    // A later run has lanes of its own above the totals, so that a halving adds it to them.
    const i64 base = done != 0 && done < wide ? lanes : 0;
    if (done == 0 || base != 0) {
      in_lanes<vector_lanes>(lanes * rows,
                             [&](i64 i) { states.set(base * rows + i, reducer.identity()); });
    }
    const i64 left = done < wide ? min(wide - done, steps_in_a_run * lanes) : count - done;
    const i64 taken = min(left, lanes);
    const i64 steps = max(left >> __builtin_ctzl(lanes), i64{1});
    add(base + lanes - taken, done, taken, steps);
    done += taken * steps;
    const i64 wanted = done == count ? 1 : done == wide ? narrow_lanes : lanes;
#pragma clang loop unroll(disable)
    for (lanes += base; lanes > wanted;) {
      lanes /= 2;
      const i64 half = lanes * rows;
      in_lanes<vector_lanes>(
          half, [&](i64 i) { states.set(i, reducer.combine(states[i], states[half + i])); });
    }
  } while (done < count);
}

/// Elements that one lane combines one by one, as an instruction to a stack of states.
struct Segment {
  bool pushes;  ///< Whether it starts a new state, or else goes on with the top one.
  i64 first;
  i64 stride;
  i64 steps;
  int merges;  ///< How many times the top two states are then combined.
};

/// The most states that `fold_lane_by_lane` has on its stack.
constexpr int deepest_stack = 7;

/// Calls `visit` with each segment of a chunk, finishing one lane before it starts the next, so
/// that many rows need few states each. The chunk is split into so many `parts`: a power of two
/// up to 8, and 1 for fewer than 8 elements. Neighbouring parts combine two by two.
template <class Lengths, class State, class Visit>
void fold_lane_by_lane(i64 count, i64 part, i64 parts, Visit visit) {
  constexpr i64 run_length = steps_in_a_run * wide_lanes<State>;
  const i64 wide = Lengths::template wide_part<State>(count);
  const i64 runs = (wide + run_length - 1) / run_length;
  const int narrow_bits = count < narrow_lanes ? 0 : __builtin_ctz(narrow_lanes);
  const int bits = wide != 0 ? __builtin_ctz(wide_lanes<State>) : narrow_bits;
  const i64 narrow = i64{1} << narrow_bits;
  const i64 siblings = (i64{1} << (bits - narrow_bits)) - 1;
  const i64 leaves = (i64{1} << bits) >> __builtin_ctzl(parts);
  const auto trailing_ones = [](i64 number) { return __builtin_ctzl(~number); };
#pragma clang loop unroll(disable)
  for (i64 leaf = 0; leaf < leaves; ++leaf) {
    // In bit-reversed order, the lanes that a halving combines are neighbours.
    const i64 lane = __builtin_bitreverse8(part * leaves + leaf) >> (8 - bits);
    const i64 narrow_lane = lane & (narrow - 1);
    const bool has_partial_step = narrow_lane >= narrow - (count & (narrow - 1));
    const i64 segments = runs + ((leaf & siblings) != siblings ? 0 : has_partial_step ? 2 : 1);
#pragma clang loop unroll(disable)
    for (i64 i = 0; i < segments; ++i) {
      const int last_merges = i + 1 == segments ? trailing_ones(leaf >> (bits - narrow_bits)) : 0;
      Segment segment{false, count - narrow + narrow_lane, 0, 1, last_merges};
      if (i < runs) {
        segment = {true, i * run_length + lane, wide_lanes<State>,
                   min(wide - i * run_length, run_length) >> bits,
                   (i != 0) + (i + 1 == runs ? trailing_ones(leaf & siblings) : 0)};
      } else if (i == runs) {
        segment = {runs == 0, wide + narrow_lane, narrow, (count - wide) >> narrow_bits,
                   last_merges};
      }
      visit(segment);
    }
  }
}

}  // namespace kernary::detail
