// Loops whose steps are the lanes of vectors, for the templates that reduce.
#pragma once

#include "operands.h"

namespace kernary::detail {

/// As straight code, for a count that is a constant. LLVM splits a vector wider than a register
/// badly.
template <int count, int widest, class Step>
void each_lane(Step step) {
  constexpr int lanes = min(count, max(vector_bytes / widest, 2));
  if constexpr (count == 1) {
    step(0);
  } else {
    in_lanes<lanes, count / lanes>(count, step);
  }
}

struct AnyMember {
  template <class T>
  operator T() const;
};
template <class State, class... Members>
constexpr bool has_members = requires { State{Members()...}; };

/// A struct's members, or a number itself.
template <class State>
auto members_of(State state) {
  using M = AnyMember;
  if constexpr (Arithmetic<State> || is_complex<State>) {
    return state;
  } else if constexpr (has_members<State, M, M, M, M>) {
    const auto [a, b, c, d] = state;
    return together(a, b, c, d);
  } else if constexpr (has_members<State, M, M, M>) {
    const auto [a, b, c] = state;
    return together(a, b, c);
  } else if constexpr (has_members<State, M, M>) {
    const auto [a, b] = state;
    return together(a, b);
  } else {
    const auto [a] = state;
    return a;
  }
}

template <class T, int count>
struct Columns {
  static constexpr int widest = sizeof(T) / (is_complex<T> ? 2 : 1);
  alignas(64) char bytes[count * sizeof(T)];

  template <class State, class... Earlier>
  State get(i64 i, Earlier... earlier) const {
    return State{earlier..., load<T>(bytes + i * sizeof(T))};
  }
  void set(i64 i, T value) { store(bytes + i * sizeof(T), value); }
};
template <class First, class Rest, int count>
struct Columns<Together<First, Rest>, count> {
  static constexpr int widest = max(Columns<First, count>::widest, Columns<Rest, count>::widest);
  Columns<First, count> first;
  Columns<Rest, count> rest;

  template <class State, class... Earlier>
  State get(i64 i, Earlier... earlier) const {
    return rest.template get<State>(i, earlier..., first.template get<First>(i));
  }
  void set(i64 i, Together<First, Rest> value) {
    first.set(i, value.first);
    rest.set(i, value.rest);
  }
};

/// States, stored member by member so that each can be loaded as a vector. Left uninitialised.
template <class State, int count>
struct States {
  Columns<decltype(members_of(State())), count> columns;
  static constexpr int widest = decltype(columns)::widest;

  State operator[](i64 i) const { return columns.template get<State>(i); }
  void set(i64 i, State state) { columns.set(i, members_of(state)); }
};

/// Combines the upper half of the states with the lower, until `left` are left.
template <int count, int left, class Reducer, class States>
void fold_halves(const Reducer& reducer, States& states) {
  if constexpr (count > left) {
    each_lane<count / 2, States::widest>(
        [&](i64 i) { states.set(i, reducer.combine(states[i], states[i + count / 2])); });
    fold_halves<count / 2, left>(reducer, states);
  }
}

// The folds combine `value(i, j)` for each i + j below `count`. They have the same lanes on every
// target, so that the result is the same too. `widest` is the size of the widest number involved.

template <class Reducer, class Value>
auto fold_in_order(const Reducer& reducer, i64 count, Value value) {
  typename Reducer::State state = reducer.identity();
#pragma clang loop vectorize(disable)
  for (i64 i = 0; i < count; ++i) state = reducer.combine(state, value(0, i));
  return state;
}

constexpr int short_line_lanes = 8;
/// No lane combines more values than this in a row, so that rounding errors stay small.
constexpr int steps_in_a_run = 16;
constexpr i64 longest_short_line = short_line_lanes * steps_in_a_run;

// The other folds have a step that overlaps the next or the last. It computes some values twice,
// unless each must be computed `once`, as in a scan, whose lanes then run in order.

/// For a `count` from `short_line_lanes` to `longest_short_line`.
template <int widest, class Reducer, class Value>
auto fold_short_line(const Reducer& reducer, i64 count, bool once, Value value) {
  using State = typename Reducer::State;
  constexpr int lanes = short_line_lanes;
  // The first step leaves out the lanes that the second will have, so that the rest are whole.
  const auto head = static_cast<i32>((count - 1) & (lanes - 1)) + 1;
  States<State, lanes> states;
  each_lane<lanes, widest>([&](i64 lane) {
    const bool is_own = static_cast<i32>(lane) < head;
    const State first = once && !is_own ? reducer.identity() : value(0, lane);
    states.set(lane, is_own ? reducer.combine(reducer.identity(), first) : reducer.identity());
  });
#pragma clang loop unroll(disable)
  for (i64 done = head; done < count; done += lanes) {
    each_lane<lanes, widest>(
        [&](i64 lane) { states.set(lane, reducer.combine(states[lane], value(done, lane))); });
  }
  fold_halves<lanes, 1>(reducer, states);
  return states[0];
}

/// Enough to keep the adders busy, and few enough that the states stay in registers.
template <class State, int widest>
constexpr int line_lanes = min(128 / widest, sizeof(State) > 16 ? 8 : 32);
/// The shortest line that `fold_line` takes.
template <int widest>
constexpr int narrow_lanes = min(32 / widest, 8);

/// Combines the values of the whole steps from `done` to `end` in each lane. `next(done)` gives the
/// place of a step.
template <int lanes, int widest, class Reducer, class Value, class Next>
void fold_run(const Reducer& reducer, States<typename Reducer::State, lanes>& run, i64 done,
              i64 end, Value value, Next next) {
  each_lane<lanes, widest>([&](i64 lane) { run.set(lane, reducer.identity()); });
#pragma clang loop unroll(disable)
  for (; done < end; done += lanes) {
    const i64 first = next(done);
    each_lane<lanes, widest>(
        [&](i64 lane) { run.set(lane, reducer.combine(run[lane], value(first, lane))); });
  }
}

/// For a `count` of `narrow_lanes` at least, and of `steps_in_a_run` steps at most if `is_one_run`.
template <int widest, bool is_one_run, class Reducer, class Value, class Next>
auto fold_line(const Reducer& reducer, i64 count, bool once, Value value, Next next) {
  using State = typename Reducer::State;
  constexpr int lanes = line_lanes<State, widest>;
  constexpr int narrow = narrow_lanes<widest>;
  const i64 whole = count & -lanes;
  States<State, lanes> states;
  if constexpr (is_one_run) {
    fold_run<lanes, widest>(reducer, states, 0, whole, value, next);
  } else {
    each_lane<lanes, widest>([&](i64 lane) { states.set(lane, reducer.identity()); });
#pragma clang loop unroll(disable)
    for (i64 done = 0; done < whole; done += steps_in_a_run * lanes) {
      States<State, lanes> run;
      const i64 end = min(whole, done + steps_in_a_run * lanes);
      fold_run<lanes, widest>(reducer, run, done, end, value, next);
      each_lane<lanes, widest>(
          [&](i64 lane) { states.set(lane, reducer.combine(states[lane], run[lane])); });
    }
  }
  fold_halves<lanes, narrow>(reducer, states);
#pragma clang loop unroll(disable)
  for (i64 done = whole; done < count; done += narrow) {
    // The last step ends with the line, and leaves out the lanes that the one before had.
    const i64 first = min(done, count - narrow);
    const auto repeated = static_cast<i32>(done - first);
    each_lane<narrow, widest>([&](i64 lane) {
      const bool is_own = static_cast<i32>(lane) >= repeated;
      const State last = once && !is_own ? reducer.identity() : value(first, lane);
      states.set(lane, reducer.combine(states[lane], is_own ? last : reducer.identity()));
    });
  }
  fold_halves<narrow, 1>(reducer, states);
  return states[0];
}

/// Calls `visit(count)` at the start of each line along `dim` of the next `length` steps, and moves
/// past them.
template <int dim = 0, int rank, class Visit>
void each_line(Odometer<rank>& at, i64 length, i64 longest, Visit visit) {
  while (length > 0) {
    const i64 count = min(min(at.sizes[dim] - at.index[dim], length), longest);
    visit(count);
    length -= count;
    at.index[dim] += count - 1;
    at.template advance<dim>();
  }
}

/// Goes to the start of a run of `width` neighbouring rows, at their element `index`. Loop 0 is
/// across the rows. Returns how many there are.
template <int rank>
i64 seek_rows(Odometer<rank>& at, i64 run, i64 width, i64 length, i64 index) {
  const i64 runs = (at.sizes[0] - 1) / width + 1;
  const i64 column = run % runs * width;
  at.seek(column + at.sizes[0] * (index + max(length, i64{1}) * (run / runs)));
  return min(width, at.sizes[0] - column);
}

}  // namespace kernary::detail
