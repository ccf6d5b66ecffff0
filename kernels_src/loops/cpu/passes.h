// The loops of a row op. There is a pass along the row for each reduction in the body, and a last
// one that writes the results. A pass folds each chunk as accumulation.h says, and adds up the
// chunks in order.
#pragma once

#include "../common/row.h"
#include "accumulation.h"
#include "streams.h"

namespace kernary::detail {

/// What a loop may take of the stack for kept values and states.
constexpr i64 most_stack_bytes = 64 * 1024;

template <class T>
using KeptLine = Line<Element<T, T>>;

template <class Operand>
const void* data_of(const Operand& operand) {
  if constexpr (requires { operand.data; }) return operand.data;
  return nullptr;
}

/// Kept values that do not fit the stack wait in the output, if its elements have their size and
/// it is not also an input. The last pass reads each just before it writes the result there.
template <class T, class Output>
struct SpareOutput {
  template <class... Inputs>
  static bool can_hold(const Output&, const Inputs&...) {
    return false;
  }
  template <int rank>
  static char* address(const Output&, const Odometer<rank>&) {
    return nullptr;
  }
};
template <class T, class E>
  requires(E::bytes == sizeof(T))
struct SpareOutput<T, Tensor<E, Step::dense>> {
  template <class... Inputs>
  static bool can_hold(const Tensor<E, Step::dense>& output, const Inputs&... inputs) {
    return ((output.data != data_of(inputs)) && ...);
  }
  template <int rank>
  static char* address(const Tensor<E, Step::dense>& output, const Odometer<rank>& at) {
    return output.address(at);
  }
};
template <class T, class E>
struct SpareOutput<T, Streamed<E>> : SpareOutput<T, Tensor<E, Step::dense>> {};

/// Calls `run(has_kept)` with a constant. If kept values `may_be_lost`, and are, the body computes
/// them again.
template <bool may_be_lost, class Run>
void with_kept(const Passes& passes, int pass, bool is_lost, Run run) {
  if constexpr (may_be_lost) {
    if (passes.loads_kept(pass) && !is_lost) return run(true);
    run(false);
  } else {
    run(passes.loads_kept(pass));
  }
}

/// Runs the body for one element, and sees to what it keeps and scans.
template <class T, class Body, class... Values>
auto run_element(RowState<T>& state, const Passes& passes, KeptLine<T> kept, Carried<T>& carry,
                 const Body& body, Values... values) {
  if (state.has_kept) state.kept = kept[0];
  if (passes.scans_in(state.pass)) state.before = carry;
  const auto result = run_body(state, passes, body, values...);
  if (passes.stores_kept(state.pass)) kept.set(0, state.kept);
  if (passes.scans_in(state.pass)) carry = state.before + cast<Carried<T>>(state.addend);
  return result;
}

template <class T>
constexpr int row_lanes = max(vector_bytes / Columns<T, 1>::widest, 2);

template <int rank, int row_loops, class Lengths, class T, class Body, class Output, class First,
          class... Rest>
void pass_gathered_rows(const i64* sizes, i64 length, i64 begin, i64 end, Body body, Output output,
                        First input, Rest... others) {
  constexpr int widest = Columns<T, 1>::widest;
  // A pass is made along several rows before the next, so that none waits for the last's result.
  constexpr i64 most_rows = 32;
  constexpr i64 batch_elements = Lengths::is_short ? 1024 : 2048;
  const i64 batch = clamp(batch_elements / length, 1, most_rows);
  Odometer<rank> at = odometer<rank>(sizes);
  using Value = decltype(input.operand.line(at)[0]);
  // For short rows, `once` gets a pass of its own, in which each vector lane takes a row.
  const Passes passes =
      find_passes<T, Body, Value, decltype(others.operand.line(at)[0])...>(Lengths::is_short);

  constexpr i64 room =
      min(max(Lengths::longest, batch_elements), most_stack_bytes / i64{sizeof(T)});
  constexpr bool may_be_long = Lengths::longest > room;
  alignas(64) char stack[room * sizeof(T)];
  using Spare = SpareOutput<T, Output>;
  const bool is_long = may_be_long && passes.keeps != 0 && length > room;
  const bool keeps_in_output =
      is_long && row_loops == 1 && Spare::can_hold(output, input.operand, others.operand...);
  const bool is_lost = is_long && !keeps_in_output;
  // Values that are lost are all stored at the start of the stack, to no purpose.
  const i64 kept_mask = is_lost ? 0 : -1;
  if constexpr (requires { output.streams; }) output.streams &= !keeps_in_output;
  // If the body keeps nothing, a narrow input is kept, to be widened only once.
  constexpr bool is_widened =
      !may_be_long && is_same<Value, T> && decltype(input.operand)::element_bytes < sizeof(T);
  const bool keeps_input =
      is_widened && passes.keeps == 0 && passes.reductions - __builtin_popcount(passes.onces) > 1;
  const int first_pass = __builtin_ctz(~passes.onces);

  T results[most_reductions][most_rows];
  Carried<T> carry;
  // Runs the body for element `first + i` of a row, which the lines start with at `first`.
  const auto run = [&](int pass, bool has_kept, i64 row, i64 first, i64 i, T& offered, auto line,
                       auto... lines) {
    char* place = keeps_in_output ? Spare::address(output, at) : stack;
    const auto kept = KeptLine<T>{place, 1}.from((row * length + first) & kept_mask).from(i);
    auto value = line[i];
    if constexpr (is_widened) {
      if (keeps_input && pass == first_pass) kept.set(0, value);
      if (keeps_input && pass != first_pass) value = kept[0];
    }
    RowState<T> state{pass,      length,   first + i,        results[0] + row,
                      most_rows, has_kept, Lengths::is_short};
    const auto result = run_element(state, passes, kept, carry, body, value, lines[i]...);
    offered = state.offered;
    return result;
  };

  const auto fold_row = [&](int pass, bool has_kept, i64 row) {
    const Fold<T> fold(passes, pass);
    const Fold<Carried<T>> whole(passes, pass);
    const Odometer<rank> start = at.template below<row_loops>(row);
    carry = Carried<T>();
    i64 done = 0;
    const auto read = [&](i64 offset, i64 count) {
      const i64 first = done + offset;
      const Odometer<rank> piece = start.template within<0, row_loops>(first);
      return [&, first, line = input.piece(piece, count), ... lines = others.piece(piece, count)](
                 i64 step, i64 lane) {
        T offered;
        run(pass, has_kept, row, first + step, lane, offered, line.from(step), lines.from(step)...);
        return offered;
      };
    };
    // The second pass finds its row in the cache, so it has the next ones fetched meanwhile.
    const auto fetch_ahead = [&](i64 offset) {
      if (row_loops != 1 || pass != 1 || length > room) return;
      prefetch<wide_lanes<T>>(input.operand.line(start.below(batch)).from(done + offset));
    };
    Carried<T> total = whole.identity();
#pragma clang loop unroll(disable)
    do {
      const i64 count = Lengths::chunk_at(done, length);
      const T part =
          fold_in_registers<Lengths, widest>(fold, count, passes.scans_in(pass), read, fetch_ahead);
      if constexpr (!Lengths::has_chunks) return part;
      total = whole.combine(total, cast<Carried<T>>(part));
      done += count;
    } while (done < length);
    return cast<T>(total);
  };

  // Else up to 15 elements of each short row would be written one by one.
  constexpr int write_lanes = Lengths::longest % 16 >= narrow_lanes && Lengths::is_short
                                  ? min(row_lanes<T>, narrow_lanes)
                                  : row_lanes<T>;
  const auto write_row = [&](bool has_kept, i64 row) {
    Odometer<rank> here = at.template below<row_loops>(row);
    carry = Carried<T>();
    // A result that is streamed has an input that comes from memory.
    if constexpr (Lengths::is_short && row_loops == 1 && requires { output.streams; }) {
      for (i64 i = 0; i < length; i += narrow_lanes)
        prefetch<1>(input.operand.line(here.below(batch)).from(i));
    }
    i64 done = 0;
    const auto write = [&](i64 count) {
      // An operand that is fixed along the row is read here, or stores would keep it in the loop.
      [&](auto... lines) {
        write_line<write_lanes, true>(output.line(here), count, [&](i64 first, i64 i) {
          T unused;
          return run(passes.reductions, has_kept, row, done + first, i, unused,
                     lines.from(first)...);
        });
      }(input.operand.line(here), others.operand.line(here)...);
      done += count;
    };
    if constexpr (row_loops == 1) {
      write(length);
    } else {
      each_line(here, length, length, write);
    }
  };

  at = at.template within<row_loops, rank - row_loops>(begin);
  each_line<row_loops>(at, end - begin, batch, [&](i64 rows) {
#pragma unroll
    for (int pass = 0; pass < passes.reductions; ++pass) {
      if (passes.is_once(pass)) {
        in_lanes<row_lanes<T>>(rows, [&](i64 row) {
          const Odometer<rank> start = at.template below<row_loops>(row);
          RowState<T> state{pass, length, 0, results[0] + row, most_rows, false, true};
          run_body(state, passes, body, input.operand.line(start)[0],
                   others.operand.line(start)[0]...);
          results[pass][row] = state.offered;
        });
        continue;
      }
      const Fold<T> fold(passes, pass);
      with_kept<may_be_long>(passes, pass, is_lost, [&](bool has_kept) {
#pragma clang loop vectorize(disable) unroll(disable)
        for (i64 row = 0; row < rows; ++row) {
          const T total = fold_row(pass, has_kept, row);
          results[pass][row] = Lengths::is_short ? total : fold.finish(total, length);
        }
      });
      // One division serves several short rows.
      if constexpr (Lengths::is_short) {
        if (!fold.is_mean) continue;
        in_lanes<row_lanes<T>>(
            rows, [&](i64 row) { results[pass][row] = fold.finish(results[pass][row], length); });
      }
    }
    with_kept<may_be_long>(passes, passes.reductions, is_lost, [&](bool has_kept) {
#pragma clang loop unroll(disable)
      for (i64 row = 0; row < rows; ++row) write_row(has_kept, row);
    });
  });
}

/// Vector lanes take neighbouring elements of one row, whose loops are the innermost. A unit of
/// work is one row.
template <int rank, int row_loops, class Lengths, class T, class Body, class Output,
          class... Inputs>
void pass_row_by_row(const i64* sizes, i64 length, i64 begin, i64 end, Body body, Output output,
                     Inputs... inputs) {
  pass_gathered_rows<rank, row_loops, Lengths, T>(
      sizes, Lengths::known(length), begin, end, body, output,
      Gathered<row_loops, Inputs>{inputs, Scratch<Inputs, longest_piece>().bytes}...);
}

/// Each vector lane takes one row, and loop 0 goes across the rows. A unit of work is `width`
/// neighbouring rows.
template <int rank, class Lengths, i64 width, class T, class Body, class Output, class... Inputs>
void pass_across_rows(const i64* sizes, i64 length, i64 begin, i64 end, Body body, Output output,
                      Inputs... inputs) {
  constexpr int lanes = row_lanes<T>;
  Odometer<rank> at = odometer<rank>(sizes);
  const Passes passes = find_passes<T, Body, decltype(inputs.line(at)[0])...>(true);
  LaneStates<Lengths, T, width> states;
  alignas(64) T results[most_reductions * width];
  alignas(64) Carried<T> totals[width];
  alignas(64) Carried<T> carries[width];

  constexpr i64 room = (most_stack_bytes - i64{sizeof states}) / i64{sizeof(T)};
  alignas(64) char stack[room * sizeof(T)];
  using Spare = SpareOutput<T, Output>;
  const i64 kept_step = min(sizes[0], width);
  const bool is_long = passes.keeps != 0 && length * kept_step > room;
  const bool keeps_in_output = is_long && Spare::can_hold(output, inputs...);
  const bool is_lost = is_long && !keeps_in_output;

  for (; begin < end; ++begin) {
    const i64 count = seek_rows(at, begin, width, length, 0);
    const Odometer<rank> start = at;
    i64 index = 0;
    const auto restart = [&](int pass) {
      at = start;
      index = 0;
      if (passes.scans_in(pass)) in_lanes<lanes>(count, [&](i64 i) { carries[i] = Carried<T>(); });
    };
    // Calls `use(i, offered, output, result)` for the next element of each row i.
    const auto step = [&](int pass, auto use) {
      const KeptLine<T> kept = keeps_in_output
                                   ? KeptLine<T>{Spare::address(output, at), 1}
                                   : KeptLine<T>{stack, 1}.from(is_lost ? 0 : index * kept_step);
      with_kept<true>(passes, pass, is_lost, [&](bool has_kept) {
        [&](auto to, auto... lines) {
          in_lanes<lanes>(count, [&](i64 i) {
            RowState<T> state{pass, length, index, results + i, width, has_kept, true};
            const auto result =
                run_element(state, passes, kept.from(i), carries[i], body, lines[i]...);
            use(i, state.offered, to, result);
          });
        }(output.line(at), inputs.line(at)...);
      });
      ++index;
      at.template advance<1>();
    };
#pragma unroll
    for (int pass = 0; pass < passes.reductions; ++pass) {
      T* own = results + pass * width;
      restart(pass);
      if (passes.is_once(pass)) {
        step(pass, [&](i64 i, T offered, auto, auto) { own[i] = offered; });
        continue;
      }
      const Fold<T> fold(passes, pass);
      const Fold<Carried<T>> whole(passes, pass);
      const auto add = [&](i64 first_lane, i64, i64 taken, i64 steps) {
        for (; steps > 0; --steps) {
          for (i64 lane = first_lane; lane < first_lane + taken; ++lane) {
            step(pass, [&](i64 i, T offered, auto, auto) {
              states.set(lane * count + i, fold.combine(states[lane * count + i], offered));
            });
          }
        }
      };
      in_lanes<lanes>(count, [&](i64 i) { totals[i] = whole.identity(); });
      while (index < length) {
        fold_in_memory<Lengths, lanes>(fold, Lengths::chunk_at(index, length), count, states, add);
        in_lanes<lanes>(count, [&](i64 i) {
          totals[i] = whole.combine(totals[i], cast<Carried<T>>(states[i]));
          own[i] = fold.finish(cast<T>(totals[i]), length);
        });
      }
    }
    restart(passes.reductions);
    while (index < length)
      step(passes.reductions, [&](i64 i, T, auto to, auto result) { to.set(i, result); });
  }
}

}  // namespace kernary::detail
