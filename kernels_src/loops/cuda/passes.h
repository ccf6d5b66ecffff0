// The kernel of a row op. Each pass reads the row again, mostly from the cache.
//
// A pass that scans has one order in every layout too. Each thread combines a segment of
// neighbouring elements one by one, up to 32 segments make a binary tree, and those trees are
// combined one by one. A reduction in such a pass is combined in the same way.
#pragma once

#include "../common/row.h"
#include "thread_groups.h"

namespace kernary::detail {

/// Combines each member's state into `carry`, and returns the total up to this member's. Every
/// thread must call it.
template <bool across, class Reducer, class State>
State scan_in_group(const Reducer& reducer, State state, State& carry) {
  const unsigned member = across ? threadIdx.y : threadIdx.x;
  const unsigned members = across ? blockDim.y : blockDim.x;
  const Prefix<State> tree = combine_neighbours<across>(reducer, state, min(members, 32U));
  State before = carry;
  if (members <= 32) {
    carry = reducer.combine(carry, tree.all);
  } else {
    using Shared = SharedStates<State, 32>;
    const unsigned trees = members / 32;
    const unsigned first = (across ? threadIdx.x : threadIdx.y) * trees;
    Shared::publish(member % 32 == 0, first + member / 32, tree.all);
#pragma unroll 1
    for (unsigned i = 0; i < trees; ++i) {
      if (i == member / 32) before = carry;
      carry = reducer.combine(carry, Shared::get(first + i));
    }
  }
  return reducer.combine(before, tree.before);
}

/// `segment` is the number of lanes that a thread has when it goes row by row.
template <class T, int segment, class Rows, class Body, class Output, class... Inputs>
void passes(Rows rows, Body body, Output output, Inputs... inputs) {
  using Sum = Carried<T>;
  constexpr int lanes = Rows::lanes;
  constexpr bool across = Rows::is_across;
  const auto start = rows.start(rows.group());
  const Passes passes = find_passes<T, Body, decltype(rows.read(inputs, start, 0)[0])...>();
  T results[most_reductions * lanes];

  // Calls `use(count, element)`, where `element(lane, state)` runs the body and leaves its state.
  const auto visit = [&](int pass, i64 index, auto use) {
    const int count = rows.count(start, index);
    [&](auto... runs) {
      use(count, [&](int lane, Sum before, RowState<T>& state) {
        const i64 place = index + (across ? 0 : min(lane, count - 1));
        state = {pass, rows.length(), place, results + lane, lanes, false, false, T(), before};
        Status own;
        const auto result = run_body(state, passes, Body{own}, runs[lane]...);
        body.status.fail_if(lane < count, own.code);
        return result;
      });
    }(rows.read(inputs, start, index)...);
  };

  // A thread has one running sum for each of its rows.
  constexpr int own_rows = across ? lanes : 1;
  const auto each_step = [&](i64 first, auto step) {
    const i64 end = rows.has_rows() ? min(first + (across ? segment : 1), rows.length()) : 0;
#pragma unroll 1
    for (i64 index = first; index < end; ++index) step(index);
  };
  // Calls `use(first, sums)` for each segment of this thread, with the sums of all before it.
  const auto each_segment = [&](auto use) {
    Sum carries[own_rows] = {};
#pragma unroll 1
    for (i64 done = 0; done < rows.length(); done += rows.members() * segment) {
      const i64 first = done + rows.member() * segment;
      Sum sums[own_rows] = {};
      each_step(first, [&](i64 index) {
        [&](auto... runs) {
#pragma unroll
          for (int lane = 0; lane < lanes; ++lane) {
            RowState<T> state{passes.scanned_in, rows.length(), index + (across ? 0 : lane),
                              results + lane, lanes};
            Status ignored;
            run_body(state, passes, Body{ignored}, runs[lane]...);
            Sum& sum = sums[lane % own_rows];
            if (lane < rows.count(start, index)) sum = sum + cast<Sum>(state.addend);
          }
        }(rows.read(inputs, start, index)...);
      });
#pragma unroll
      for (int row = 0; row < own_rows; ++row)
        sums[row] = scan_in_group<across>(Fold<Sum>(Passes(), 0), sums[row], carries[row]);
      use(first, sums);
    }
  };

#pragma unroll
  for (int pass = 0; pass < most_reductions; ++pass) {
    if (pass == passes.reductions) break;
    const Fold<T> fold(passes, pass);
    T states[lanes];
    if (passes.scans_in(pass)) {
      const Fold<Sum> whole(passes, pass);
      Sum totals[own_rows];
#pragma unroll
      for (Sum& total : totals) total = whole.identity();
      each_segment([&](i64 first, Sum(&sums)[own_rows]) {
        Sum parts[own_rows];
#pragma unroll
        for (Sum& part : parts) part = whole.identity();
        each_step(first, [&](i64 index) {
          visit(pass, index, [&](int count, auto element) {
#pragma unroll
            for (int lane = 0; lane < lanes; ++lane) {
              const int row = lane % own_rows;
              RowState<T> state;
              element(lane, sums[row], state);
              sums[row] = sums[row] + cast<Sum>(state.addend);
              if (lane < count) parts[row] = whole.combine(parts[row], cast<Sum>(state.offered));
            }
          });
        });
#pragma unroll
        for (int row = 0; row < own_rows; ++row)
          scan_in_group<across>(whole, parts[row], totals[row]);
      });
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) states[lane] = cast<T>(totals[lane % own_rows]);
    } else {
      fold_accumulators<1>(rows, fold, states, [&](i64 index) {
        visit(pass, index, [&](int count, auto element) {
#pragma unroll
          for (int lane = 0; lane < lanes; ++lane) {
            RowState<T> state;
            element(lane, Sum(), state);
            if (lane < count) states[lane] = fold.combine(states[lane], state.offered);
          }
        });
      });
    }
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane)
      results[pass * lanes + lane] = fold.finish(states[lane], rows.length());
  }

  const auto write = [&](i64 index, Sum(&sums)[own_rows]) {
    visit(passes.reductions, index, [&](int, auto element) {
      rows.write(output, start, index, [&](int lane) {
        Sum& sum = sums[lane % own_rows];
        RowState<T> state;
        const auto result = element(lane, sum, state);
        sum = sum + cast<Sum>(state.addend);
        return result;
      });
    });
  };
  if (passes.scans != 0) {
    each_segment([&](i64 first, Sum(&sums)[own_rows]) {
      each_step(first, [&](i64 index) { write(index, sums); });
    });
  } else if (rows.has_rows()) {
    constexpr int taken = across ? 1 : lanes;
#pragma unroll 1
    for (i64 index = rows.member() * taken; index < rows.length();
         index += rows.members() * taken) {
      Sum unused[own_rows] = {};
      write(index, unused);
    }
  }
}

}  // namespace kernary::detail
