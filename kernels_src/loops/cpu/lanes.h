// Vector lanes, arrays of states, and ways to walk along rows, for the templates that reduce.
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

/// In as many rows as each has lanes, swaps the upper right and lower left of each square of
/// `2 * side`. Most such shuffles stay within 16 bytes, or move whole registers.
template <int side, int... lane>
void swap_corners(auto* rows) {
  constexpr int lanes = sizeof...(lane);
#pragma unroll
  for (int pair = 0; pair < lanes / 2; ++pair) {
    const int top = pair / side * 2 * side + pair % side;
    const auto upper = rows[top];
    const auto lower = rows[top + side];
    rows[top] =
        __builtin_shufflevector(upper, lower, (lane & side ? lane - side + lanes : lane)...);
    rows[top + side] =
        __builtin_shufflevector(upper, lower, (lane & side ? lane + lanes : lane + side)...);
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

  /// Of 8 by 8 values.
  void transpose_square() {
    if constexpr (sizeof(T) == 4 || sizeof(T) == 8) {
      using Row = If<sizeof(T) == 4, f32, f64> __attribute__((ext_vector_type(8)));
      Row* rows = reinterpret_cast<Row*>(bytes);
      swap_corners<4, 0, 1, 2, 3, 4, 5, 6, 7>(rows);
      swap_corners<2, 0, 1, 2, 3, 4, 5, 6, 7>(rows);
      swap_corners<1, 0, 1, 2, 3, 4, 5, 6, 7>(rows);
    } else {
      const Columns old = *this;
      for (int i = 0; i < count; ++i) set(i, old.template get<T>(i % 8 * 8 + i / 8));
    }
  }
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
  void transpose_square() {
    first.transpose_square();
    rest.transpose_square();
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

/// An input whose rows span `row_loops` loops. Any short piece of a row can be read as one line,
/// because a piece that is not one in memory is gathered in `copy`.
template <int row_loops, class Operand>
struct Gathered {
  Operand operand;
  char* copy;

  template <int rank>
  auto piece(const Odometer<rank>& at, i64 count) const {
    if constexpr (row_loops == 1 || Operand::element_bytes == 0) {
      return operand.line(at);
    } else {
      return gather(operand, at, count);
    }
  }

 private:
  template <class E, Step step, int rank>
  Line<E> gather(Tensor<E, step> tensor, Odometer<rank> at, i64 count) const {
    if (step == Step::dense && at.index[0] + count <= at.sizes[0]) return {tensor.address(at), 1};
    char* to = copy;
    each_line(at, count, count, [&](i64 some) {
      const char* from = tensor.address(at);
      const i64 stride = tensor.inner_stride() * E::bytes;
      in_lanes<max(int{vector_bytes / E::bytes}, 2)>(
          some, [&](i64 i) { copy_element<E>(to + i * E::bytes, from + i * stride); });
      to += some * E::bytes;
    });
    return {copy, 1};
  }

  template <Step step, int rank>
  auto gather(Indices<step> indices, Odometer<rank> at, i64 count) const {
    const Line<Element<i64, i64>> all{copy, 1};
    auto to = all;
    each_line(at, count, count, [&](i64 some) {
      const auto from = indices.line(at);
      in_lanes<vector_bytes / 8>(some, [&](i64 i) { to.set(i, from[i]); });
      to = to.from(some);
    });
    return all;
  }
};

}  // namespace kernary::detail
