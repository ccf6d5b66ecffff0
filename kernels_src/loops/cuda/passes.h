// The kernel of a row op. Each pass reads the row again, mostly from the cache.
#pragma once

#include "../common/row.h"
#include "thread_groups.h"

namespace kernary::detail {

/// Turns each lane's addend into the sum of all before it, and adds the team's to `carries`.
template <class Rows, class Sum>
void scan_lanes(Sum (&values)[Rows::lanes], Sum (&carries)[Rows::lanes]) {
  const Fold<Sum> add(Passes(), 0);
  if constexpr (Rows::is_across) {
#pragma unroll
    for (int lane = 0; lane < Rows::lanes; ++lane) {
      const TeamResult<Sum> team = combine_in_team<true>(add, values[lane]);
      values[lane] = carries[lane] + team.before;
      carries[lane] = carries[lane] + team.all;
    }
  } else {
    Sum own = add.identity();
#pragma unroll
    for (Sum& value : values) {
      const Sum addend = value;
      value = own;
      own = own + addend;
    }
    const TeamResult<Sum> team = combine_in_team<false>(add, own);
#pragma unroll
    for (Sum& value : values) value = carries[0] + team.before + value;
    carries[0] = carries[0] + team.all;
  }
}

template <class T, class Rows, class Body, class Output, class... Inputs>
void passes(Rows rows, Body body, Output output, Inputs... inputs) {
  constexpr int lanes = Rows::lanes;
  const auto start = rows.start(rows.team());
  const Passes passes = find_passes<T, Body, decltype(fetch<lanes>(inputs, start, 1)[0])...>();
  T results[most_reductions * lanes];

  // Calls `use(at, count, element)` for each of this thread's steps, where `element(lane, offered)`
  // runs the body.
  const auto traverse = [&](int pass, auto use) {
    const bool scans = passes.scans_in(pass);
    Carried<T> carries[lanes] = {};
    // A scan has barriers, so then all take the same number of steps.
#pragma unroll 1
    for (i64 step = rows.member(); step - (scans ? rows.member() : 0) < rows.steps();
         step += rows.members()) {
      auto at = start;
      const i64 own_step = scans ? min(step, rows.steps() - 1) : step;
      const int count = rows.seek(at, own_step);
      const i64 index = rows.index(at, own_step);
      [&](auto... runs) {
        Carried<T> before[lanes] = {};
        const auto state_of = [&](int lane) {
          const i64 place = index + (Rows::is_across ? 0 : min(lane, count - 1));
          return RowState<T>{pass,  rows.length(), place, results + lane, lanes,
                             false, false,         T(),   before[lane]};
        };
        if (scans) {
#pragma unroll
          for (int lane = 0; lane < lanes; ++lane) {
            RowState<T> state = state_of(lane);
            state.pass = passes.scanned_in;
            Status ignored;
            run_body(state, passes, Body{ignored}, runs[lane]...);
            if (lane < count && step == own_step) before[lane] = cast<Carried<T>>(state.addend);
          }
          scan_lanes<Rows>(before, carries);
        }
        if (step != own_step) return;
        use(at, count, [&](int lane, T& offered) {
          RowState<T> state = state_of(lane);
          Status own;
          const auto result = run_body(state, passes, Body{own}, runs[lane]...);
          body.status.fail_if(lane < count, own.code);
          offered = state.offered;
          return result;
        });
      }(fetch<lanes>(inputs, at, count)...);
    }
  };

#pragma unroll
  for (int pass = 0; pass < most_reductions; ++pass) {
    if (pass == passes.reductions) break;
    const Fold<T> fold(passes, pass);
    T states[lanes];
#pragma unroll
    for (T& state : states) state = fold.identity();
    traverse(pass, [&](const auto&, int count, auto element) {
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) {
        T offered;
        element(lane, offered);
        if (lane < count) states[lane] = fold.combine(states[lane], offered);
      }
    });
    combine_lanes<Rows>(fold, states);
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane)
      results[pass * lanes + lane] = fold.finish(states[lane], rows.length());
  }
  traverse(passes.reductions, [&](const auto& at, int count, auto element) {
    T unused;
    if (rows.has_rows())
      put<lanes>(output, at, count, [&](int lane) { return element(lane, unused); });
  });
}

}  // namespace kernary::detail
