// The kernel of a row op. A row that fits in its threads' registers is read once. A longer one is
// read again in each pass. A very long one is cut into chunks, which have a block each.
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

/// Marks an input whose row is to stay in registers.
template <class Tensor>
struct ToHold {
  Tensor tensor;
};
template <class Tensor>
ToHold<Tensor> held(Tensor tensor) {
  return {tensor};
}

/// A thread's elements of such an input, still packed as they are in memory.
template <class Run, int steps>
struct Held {
  typename Run::Packed words[steps];
};

template <int steps, class Rows, class Input>
Input hold(const Rows&, const typename Rows::At&, Input input) {
  return input;
}
template <int steps, class Rows, class E, Step step>
auto hold(const Rows& rows, const typename Rows::At& start, ToHold<Tensor<E, step>> input) {
  using Fetched = Run<Tensor<E, step>, Rows::lanes>;
  Held<Fetched, steps> all = {};
  const auto load = [&](i64 index, int own) {
    const auto* first = input.tensor.at(rows.element(start, index));
    if (step == Step::dense && Fetched::moves_whole(first, rows.count(start, index))) {
      all.words[own] = *reinterpret_cast<const typename Fetched::Packed*>(first);
    } else {
      const Fetched run = rows.read(input.tensor, start, index);
      memcpy(&all.words[own], &run.items, sizeof run.items);
    }
  };
  each_step<steps, 1>(rows.member() * Rows::lanes, rows.length(), rows.accumulators(), load);
  return all;
}

/// The lanes' values of an input at `index`, which is this thread's step number `step`.
template <class Rows, class Input>
auto read_step(const Rows& rows, const typename Rows::At& start, Input input, i64 index, int) {
  return rows.read(input, start, index);
}
template <class Rows, class Run, int steps>
Run read_step(const Rows&, const typename Rows::At&, const Held<Run, steps>& all, i64, int step) {
  Run run;
  memcpy(&run.items, &all.words[step], sizeof run.items);
  return run;
}

/// For rows that one thread group takes from end to end.
struct WholeRows {
  static constexpr int launches = 0;
};

/// For rows that are cut into chunks. A stage is a pass, or the sums of the chunks that a scan
/// starts from. Each stage has a launch, and leaves a total for each chunk in the workspace. If a
/// body has more stages than there are launches, one block does all the work in the same order.
template <int launch_count>
struct ChunkedRows {
  static constexpr int launches = launch_count;
  Split split;
  i64 chunk_length;
  i64 launch;
};

/// A row has this many totals for each chunk: one for each reduction, then the scan's.
constexpr int chunk_totals = most_reductions + 1;

/// Runs a body along the rows of one thread group. `segment` is the number of lanes that a thread
/// has when it goes row by row. `steps` is how many it takes at most, or 0 if that is not known.
template <class T, int segment, int steps, class Rows, class Chunks, class Body, class Output,
          class... Inputs>
void run_passes(Rows rows, typename Rows::At start, Chunks chunks, Body body, Output output,
                Inputs... inputs) {
  using Sum = Carried<T>;
  constexpr int lanes = Rows::lanes;
  constexpr bool across = Rows::is_across;
  constexpr bool is_chunked = Chunks::launches != 0;
  // A thread has one running sum for each of its rows.
  constexpr int own_rows = across ? lanes : 1;
  const Passes passes =
      find_passes<T, Body, decltype(read_step(rows, start, inputs, 0, 0)[0])...>();
  const int stages = passes.reductions + passes.scans + 1;
  const bool is_alone = stages > Chunks::launches;
  if constexpr (is_chunked) {
    if (is_alone ? chunks.launch != 0 || blockIdx.y != 0 : chunks.launch >= stages) return;
  }
  T results[most_reductions * lanes] = {};
  Span span{0, rows.length()};
  i64 chunk = 0;

  // Calls `use(count, element)`, where `element(lane, before, state)` runs the body
  // and leaves its state.
  const auto visit = [&](int pass, i64 index, int step, auto use) {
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
    }(read_step(rows, start, inputs, index, step)...);
  };
  // Calls `use(lane, addend)` with what each element there gives to the scan.
  const auto each_addend = [&](i64 index, int step, auto use) {
    [&](auto... runs) {
#pragma unroll
      for (int lane = 0; lane < lanes; ++lane) {
        const i64 place = index + (across ? 0 : min(lane, rows.count(start, index) - 1));
        RowState<T> state{passes.scanned_in, rows.length(), place, results + lane, lanes};
        Status ignored;
        run_body(state, passes, Body{ignored}, runs[lane]...);
        if (lane < rows.count(start, index)) use(lane, cast<Sum>(state.addend));
      }
    }(read_step(rows, start, inputs, index, step)...);
  };

  // The chunks' totals, for one of this thread's rows.
  const auto totals_of = [&](int row, int which) -> Sum* {
    if constexpr (is_chunked) {
      const i64 number = min(rows.group(), rows.shape[0] - 1) * own_rows + row;
      return static_cast<Sum*>(chunks.split.states) +
             (number * chunk_totals + which) * chunks.split.parts;
    } else {
      return nullptr;
    }
  };
  const auto leave_total = [&](int row, int which, Sum total) {
    if (rows.has_rows() && rows.member() == 0) totals_of(row, which)[chunk] = total;
  };
  // Combines the first `count` of them. Each 32 members of the group all do the same.
  const auto join_totals = [&](const Fold<Sum>& fold, int row, int which, i64 count) {
    const Sum* totals = totals_of(row, which);
    Sum total = fold.identity();
#pragma unroll 2
    for (i64 i = rows.member() % 32; i < count; i += 32) total = fold.combine(total, totals[i]);
    return combine_neighbours<across>(fold, total, 32).all;
  };
  // Calls `work` for each chunk that this block has in the next stage. Returns whether the totals
  // of that stage can now be read.
  int stage = 0;
  const auto run_stage = [&](auto work) {
    if constexpr (is_chunked) {
      const int own = stage++;
      const i64 end = is_alone ? chunks.split.parts : blockIdx.y + (own == chunks.launch ? 1 : 0);
#pragma unroll 1
      for (chunk = blockIdx.y; chunk < end; ++chunk) {
        span = {chunk * chunks.chunk_length, min((chunk + 1) * chunks.chunk_length, rows.length())};
        work();
      }
      if (is_alone) __syncthreads();
      return is_alone || own < chunks.launch;
    } else {
      work();
      return true;
    }
  };

  const Fold<Sum> addition(Passes(), 0);
  const auto sum_chunk = [&] {
    Sum sums[lanes];
    fold_accumulators<0, 1>(rows, span, addition, sums, [&](i64 index, int step) {
      each_addend(index, step, [&](int lane, Sum addend) { sums[lane] = sums[lane] + addend; });
    });
#pragma unroll
    for (int row = 0; row < own_rows; ++row) leave_total(row, most_reductions, sums[row]);
  };
  const auto each_index = [&](i64 first, auto work) {
    const i64 end = rows.has_rows() ? min(first + (across ? segment : 1), span.end) : 0;
#pragma unroll 1
    for (i64 index = first; index < end; ++index) work(index);
  };
  // Calls `use(first, step, sums)` for each segment of this thread, with the sums of all before it.
  const auto each_segment = [&](auto use) {
    Sum carries[own_rows] = {};
    if constexpr (is_chunked) {
#pragma unroll
      for (int row = 0; row < own_rows; ++row)
        carries[row] = join_totals(addition, row, most_reductions, chunk);
    }
    each_step<steps, 1>(span.begin, span.end, rows.members() * segment, [&](i64 done, int step) {
      const i64 first = done + rows.member() * segment;
      Sum sums[own_rows] = {};
      each_index(first, [&](i64 index) {
        each_addend(index, step, [&](int lane, Sum addend) {
          sums[lane % own_rows] = sums[lane % own_rows] + addend;
        });
      });
#pragma unroll
      for (int row = 0; row < own_rows; ++row)
        sums[row] = scan_in_group<across>(addition, sums[row], carries[row]);
      use(first, step, sums);
    });
  };

  // Each of these leaves the total of `span` for each of this thread's rows.
  const auto fold_plainly = [&](int pass, Sum(&totals)[own_rows]) {
    const Fold<T> fold(passes, pass);
    T states[lanes];
    fold_accumulators<steps, 1>(rows, span, fold, states, [&](i64 index, int step) {
      visit(pass, index, step, [&](int count, auto element) {
#pragma unroll
        for (int lane = 0; lane < lanes; ++lane) {
          RowState<T> state;
          element(lane, Sum(), state);
          if (lane < count) states[lane] = fold.combine(states[lane], state.offered);
        }
      });
    });
#pragma unroll
    for (int row = 0; row < own_rows; ++row) totals[row] = cast<Sum>(states[row]);
  };
  const auto fold_scanning = [&](int pass, Sum(&totals)[own_rows]) {
    const Fold<Sum> fold(passes, pass);
#pragma unroll
    for (Sum& total : totals) total = fold.identity();
    each_segment([&](i64 first, int step, Sum(&sums)[own_rows]) {
      Sum parts[own_rows];
#pragma unroll
      for (Sum& part : parts) part = fold.identity();
      each_index(first, [&](i64 index) {
        visit(pass, index, step, [&](int count, auto element) {
#pragma unroll
          for (int lane = 0; lane < lanes; ++lane) {
            const int row = lane % own_rows;
            RowState<T> state;
            element(lane, sums[row], state);
            sums[row] = sums[row] + cast<Sum>(state.addend);
            if (lane < count) parts[row] = fold.combine(parts[row], cast<Sum>(state.offered));
          }
        });
      });
#pragma unroll
      for (int row = 0; row < own_rows; ++row) scan_in_group<across>(fold, parts[row], totals[row]);
    });
  };

#pragma unroll
  for (int pass = 0; pass < most_reductions; ++pass) {
    if (pass == passes.reductions) break;
    if (is_chunked && passes.scans != 0 && pass == passes.scanned_in) run_stage(sum_chunk);
    Sum totals[own_rows] = {};
    const bool is_ready = run_stage([&] {
      passes.scans_in(pass) ? fold_scanning(pass, totals) : fold_plainly(pass, totals);
#pragma unroll
      for (int row = 0; row < own_rows; ++row) {
        if (is_chunked) leave_total(row, pass, totals[row]);
      }
    });
    if (!is_ready) return;
    if constexpr (is_chunked) {
#pragma unroll
      for (int row = 0; row < own_rows; ++row)
        totals[row] = join_totals(Fold<Sum>(passes, pass), row, pass, chunks.split.parts);
    }
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane) {
      results[pass * lanes + lane] =
          Fold<T>(passes, pass).finish(cast<T>(totals[lane % own_rows]), rows.length());
    }
  }

  const auto write = [&](i64 index, int step, Sum(&sums)[own_rows]) {
    visit(passes.reductions, index, step, [&](int, auto element) {
      rows.write(output, start, index, [&](int lane) {
        Sum& sum = sums[lane % own_rows];
        RowState<T> state;
        const auto result = element(lane, sum, state);
        sum = sum + cast<Sum>(state.addend);
        return result;
      });
    });
  };
  if (is_chunked && passes.scans != 0 && passes.scanned_in == passes.reductions)
    run_stage(sum_chunk);
  run_stage([&] {
    if (passes.scans != 0) {
      each_segment([&](i64 first, int step, Sum(&sums)[own_rows]) {
        each_index(first, [&](i64 index) { write(index, step, sums); });
      });
    } else if (rows.has_rows()) {
      constexpr int taken = across ? 1 : lanes;
      each_step<steps, 1>(span.begin + rows.member() * taken, span.end, rows.members() * taken,
                          [&](i64 index, int step) {
                            Sum unused[own_rows] = {};
                            write(index, step, unused);
                          });
    }
  });
}

template <class T, int segment, int steps, class Rows, class Chunks, class Body, class Output,
          class... Inputs>
void passes(Rows rows, Chunks chunks, Body body, Output output, Inputs... inputs) {
  const auto start = rows.start(rows.group());
  run_passes<T, segment, steps>(rows, start, chunks, body, output,
                                hold<steps>(rows, start, inputs)...);
}

}  // namespace kernary::detail
