// The loops of a reduction. Each folds a chunk of a row as accumulation.h says. The chunks of a
// longer row wait in the workspace, and `join_parts` combines them in a binary tree.
#pragma once

#include "accumulation.h"

namespace kernary::detail {

/// The states of one part of every row, which may lie at any address.
template <class State>
machine::Unaligned<State>* part_of(Split split, i64 rows, i64 part) {
  return static_cast<machine::Unaligned<State>*>(split.states) + part * rows;
}

template <class Body, class... Lines>
constexpr int widest_lane =
    widest_of<States<typename Body::State, 1>::widest, lane_bytes<Lines>...>;

template <class Body, class... Lines>
constexpr int vector_lanes = max(vector_bytes / widest_lane<Body, Lines...>, 2);

template <class E, Step step, int rank>
Line<E> line_to_write(const Tensor<E, step>& output, const Odometer<rank>& at) {
  return {output.address(at), output.inner_stride()};
}

/// For rows of fewer than 8 elements that follow one another: each vector lane takes one row. A
/// unit of work is one row.
template <int width, class Body, class Output, class... Inputs>
void reduce_narrow_rows(i64 begin, i64 end, Body body, Output output, Inputs... inputs) {
  static_assert(width < narrow_lanes);
  const Odometer<1> start{};
  [&](auto results, auto... lines) {
    in_lanes<vector_lanes<Body, decltype(lines)...>>(end - begin, [&](i64 row) {
      auto state = body.identity();
#pragma unroll
      for (int i = 0; i < width; ++i) state = body.combine(state, body(lines[row * width + i]...));
      results.set(row, body.finish(state, width));
    });
  }(line_to_write(output, start).from(begin), inputs.line(start).from(begin * width)...);
}

/// Folds the chunk that starts at element `first` of the row at `start`, wholly or to 8 lanes.
template <int row_loops, class Lengths, bool wholly = true, int rank, class Body, class... Inputs>
auto reduce_chunk(const Odometer<rank>& start, i64 first, i64 length, const Body& body,
                  const Inputs&... inputs) {
  constexpr int widest = widest_lane<Body, decltype(inputs.piece(start, 0))...>;
  const auto read = [&](i64 offset, i64 count) {
    const Odometer<rank> at = start.template within<0, row_loops>(first + offset);
    return [&body, ... lines = inputs.piece(at, count)](i64 step, i64 lane) {
      return body(lines.from(step)[lane]...);
    };
  };
  const auto fetch_ahead = [&](i64 offset) {
    if constexpr (row_loops == 1) {
      constexpr i64 lanes = wide_lanes<typename Body::State>;
      (prefetch<lanes>(inputs.operand.line(start).from(first + offset + 1024)), ...);
    }
  };
  const i64 count = Lengths::chunk_at(first, length);
  if constexpr (wholly) {
    return fold_in_registers<Lengths, widest>(body, count, false, read, fetch_ahead);
  } else {
    return fold_to_narrow_lanes<Lengths, widest>(body, count, false, read, fetch_ahead);
  }
}

/// Halving its lanes would take most of a short row's time if the state is large, so neighbouring
/// rows do that together.
template <int row_loops, class Lengths, int rank, class Body, class Output, class... Inputs>
void reduce_short_rows(Odometer<rank> at, i64 length, i64 rows, const Body& body,
                       const Output& output, const Inputs&... inputs) {
  using State = typename Body::State;
  constexpr int widest = States<State, 1>::widest;
  constexpr int batch = narrow_lanes;
  States<State, batch * narrow_lanes> waiting;
  each_line<row_loops>(at, rows, batch, [&](i64 count) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (i64 row = 0; row < count; ++row) {
      const auto lanes = reduce_chunk<row_loops, Lengths, false>(at.template below<row_loops>(row),
                                                                 0, length, body, inputs...);
      each_lane<narrow_lanes, widest>(
          [&](i64 i) { waiting.set(row * narrow_lanes + i, lanes[i]); });
    }
    // Spare rows repeat the first, so that they divide by nothing that a real row would not.
    for (i64 i = count * narrow_lanes; i < batch * narrow_lanes; ++i)
      waiting.set(i, waiting[i % narrow_lanes]);
    waiting.columns.transpose_square();
    alignas(64) char results[batch * Output::element_bytes];
    const decltype(line_to_write(output, at)) finished{results, 1};
    each_lane<batch, widest>([&](i64 row) {
      const State state = halved(body, [&](int lane) { return waiting[lane * batch + row]; });
      finished.set(row, body.finish(state, length));
    });
#pragma clang loop vectorize(disable)
    for (i64 row = 0; row < count; ++row) {
      __builtin_memcpy(output.address(at.template below<row_loops>(row)), finished.from(row).start,
                       Output::element_bytes);
    }
  });
}

template <int rank, int row_loops, class Lengths, class Body, class Output, class... Inputs>
void reduce_gathered_rows(const i64* sizes, i64 length, i64 rows, Split split, i64 begin, i64 end,
                          Body body, Output output, Inputs... inputs) {
  Odometer<rank> at = odometer<rank>(sizes);
  if constexpr (Lengths::has_chunks) {
    i64 row = begin < split.parts ? 0 : begin / split.parts;
    i64 part = begin - row * split.parts;
    at = at.template within<row_loops, rank - row_loops>(row);
    for (; begin < end; ++begin) {
      const auto state =
          reduce_chunk<row_loops, Lengths>(at, part * Lengths::chunk, length, body, inputs...);
      if (split.parts == 1) {
        line_to_write(output, at).set(0, body.finish(state, length));
      } else {
        part_of<typename Body::State>(split, rows, part)[row].value = state;
      }
      if (++part < split.parts) continue;
      part = 0;
      ++row;
      at.template advance<row_loops>();
    }
  } else if constexpr (Lengths::shortest == Lengths::longest && sizeof(typename Body::State) > 4) {
    reduce_short_rows<row_loops, Lengths>(at.template within<row_loops, rank - row_loops>(begin),
                                          length, end - begin, body, output, inputs...);
  } else {
    at = at.template within<row_loops, rank - row_loops>(begin);
    each_line<row_loops>(at, end - begin, end, [&](i64 count) {
#pragma clang loop vectorize(disable)
      for (i64 row = 0; row < count; ++row) {
        const Odometer<rank> start = at.template below<row_loops>(row);
        const auto state = reduce_chunk<row_loops, Lengths>(start, 0, length, body, inputs...);
        line_to_write(output, start).set(0, body.finish(state, length));
      }
    });
  }
}

/// Vector lanes take neighbouring elements of one row, whose loops are the innermost. A unit of
/// work is one chunk of one row.
template <int rank, int row_loops, class Lengths, class Body, class Output, class... Inputs>
void reduce_row_by_row(const i64* sizes, i64 length, i64 rows, Split split, i64 begin, i64 end,
                       Body body, Output output, Inputs... inputs) {
  reduce_gathered_rows<rank, row_loops, Lengths>(
      sizes, Lengths::known(length), rows, split, begin, end, body, output,
      Gathered<row_loops, Inputs>{inputs, Scratch<Inputs, longest_piece>().bytes}...);
}

/// Finishes `count` neighbouring rows, or leaves their states for `join_parts`.
template <int lanes, class Body, class Results, class Totals>
void finish_rows(const Body& body, i64 length, i64 rows, Split split, i64 part, i64 first_row,
                 i64 count, Results results, const Totals& totals) {
  if (split.parts == 1) {
    in_lanes<lanes>(count, [&](i64 i) { results.set(i, body.finish(totals[i], length)); });
    return;
  }
  auto* waiting = part_of<typename Body::State>(split, rows, part) + first_row;
#pragma clang loop vectorize(disable)
  for (i64 i = 0; i < count; ++i) waiting[i].value = totals[i];
}

/// Sets each state i below `count` to `from[i]`, combined with `line(step)(i)` for each step.
/// Several steps go in at once, which saves loading and storing the states for each.
template <int lanes, class Body, class Level, class Read>
void add_steps(const Body& body, const Level* from, Level& to, i64 offset, i64 count, i64 steps,
               Read line) {
  i64 step = 0;
  const auto add = [&]<int... each>() {
#pragma clang loop unroll(disable)
    for (; step + i64{sizeof...(each)} <= steps; step += sizeof...(each)) {
      [&](auto... values) {
        in_lanes<lanes>(count, [&](i64 i) {
          auto state = (*from)[offset + i];
          ((state = body.combine(state, values(i))), ...);
          to.set(offset + i, state);
        });
      }(line(step + each)...);
      from = &to;
    }
  };
  // A larger state has a dearer `combine`, which would gain nothing from more code.
  if constexpr (sizeof(typename Body::State) <= 8) {
    add.template operator()<0, 1, 2, 3, 4, 5, 6, 7>();
    add.template operator()<0, 1>();
  } else {
    add.template operator()<0, 1, 2, 3>();
  }
  add.template operator()<0>();
}

/// Each vector lane takes one row, and loop 0 goes across the rows. A unit of work is one part of
/// `width` neighbouring rows. A chunk has `splits` parts.
template <int rank, int row_loops, class Lengths, i64 width, class Body, class Output,
          class... Inputs>
void reduce_across_rows(const i64* sizes, i64 length, i64 rows, Split split, i64 splits, i64 begin,
                        i64 end, Body body, Output output, Inputs... inputs) {
  using State = typename Body::State;
  Odometer<rank> corner = odometer<rank>(sizes);
  constexpr int lanes = vector_lanes<Body, decltype(inputs.line(corner))...>;
  // Large states go in several strips, so that the stack stays small.
  constexpr i64 strip = min(width, i64{8192} / widest_of<2 * sizeof(State) - 1>);
  using Level = States<State, strip>;
  Level identities;
  Level stack[deepest_stack];
  in_lanes<lanes>(min(sizes[0], strip), [&](i64 i) { identities.set(i, body.identity()); });
  for (i64 unit = begin; unit < end; ++unit) {
    const i64 run = unit / split.parts;
    const i64 part = unit % split.parts;
    const i64 first = (part >> __builtin_ctzl(splits)) * Lengths::chunk;
    const i64 columns = seek_rows(corner, run, width, length, 0);
    const i64 first_row = run / ((sizes[0] - 1) / width + 1) * sizes[0] + corner.index[0];
    for (i64 column = 0; column < columns; column += strip) {
      const Odometer<rank> start = corner.template below<0>(column);
      const i64 count = min(columns - column, strip);
      int depth = 0;
      const auto run_segment = [&](const Segment& segment) {
        depth += segment.pushes;
        Level& top = stack[depth - 1];
        const auto line = [&](i64 step) {
          const Odometer<rank> at =
              start.template within<1, row_loops>(first + segment.first + step * segment.stride);
          return [&body, ... lines = inputs.line(at)](i64 i) { return body(lines[i]...); };
        };
        add_steps<lanes>(body, segment.pushes ? &identities : &top, top, 0, count, segment.steps,
                         line);
#pragma clang loop unroll(disable)
        for (int merge = 0; merge < segment.merges; ++merge) {
          const Level& upper = stack[--depth];
          Level& lower = stack[depth - 1];
          in_lanes<lanes>(count, [&](i64 i) { lower.set(i, body.combine(lower[i], upper[i])); });
        }
      };
      fold_lane_by_lane<Lengths, State>(Lengths::chunk_at(first, length), part & (splits - 1),
                                        splits, run_segment);
      finish_rows<lanes>(body, length, rows, split, part, first_row + column, count,
                         line_to_write(output, start), length == 0 ? identities : stack[0]);
    }
  }
}

/// For `width` rows at most whose elements alternate in memory, as the channels of pixels do.
/// Several steps along them make one line. A unit of work is one chunk of all these rows.
template <int rank, class Lengths, i64 width, class Body, class Output, class... Inputs>
void reduce_interleaved_rows(const i64* sizes, i64 length, i64 rows, Split split, i64 begin,
                             i64 end, Body body, Output output, Inputs... inputs) {
  Odometer<rank> start = odometer<rank>(sizes);
  constexpr int lanes = vector_lanes<Body, decltype(inputs.line(start))...>;
  LaneStates<Lengths, typename Body::State, width> states;
  const i64 count = sizes[0];
  for (i64 unit = begin; unit < end; ++unit) {
    const i64 run = unit / split.parts;
    const i64 part = unit % split.parts;
    const i64 chunk = part * Lengths::chunk;
    seek_rows(start, run, width, length, chunk);
    const auto add = [&](i64 lane, i64 first, i64 taken, i64 steps) {
      add_steps<lanes>(body, &states, states, lane * count, taken * count, steps, [&](i64 step) {
        return [&body, ... lines = inputs.line(start.below(first + step * taken))](i64 i) {
          return body(lines[i]...);
        };
      });
    };
    fold_in_memory<Lengths, lanes>(body, Lengths::chunk_at(chunk, length), count, states, add);
    finish_rows<lanes>(body, length, rows, split, part, run * count, count,
                       line_to_write(output, start), states);
  }
}

/// Finishes the rows that were reduced in parts. A unit of work is one row.
template <int rank, bool is_across, class Body, class Output>
void join_parts(const i64* sizes, i64 length, i64 rows, Split split, i64 begin, i64 end, Body body,
                Output output) {
  using State = typename Body::State;
  for (i64 gap = 1; gap < split.parts; gap *= 2) {
    for (i64 part = 0; part + gap < split.parts; part += 2 * gap) {
      auto* kept = part_of<State>(split, rows, part);
      const auto* other = part_of<State>(split, rows, part + gap);
#pragma clang loop vectorize(disable)
      for (i64 i = begin; i < end; ++i) kept[i].value = body.combine(kept[i].value, other[i].value);
    }
  }
  Odometer<rank> at = odometer<rank>(sizes);
  const i64 neighbours = is_across ? sizes[0] : 1;
  for (i64 row = begin; row < end;) {
    at.seek(row / neighbours * neighbours * length + row % neighbours);
    const auto results = line_to_write(output, at);
    const i64 count = min(neighbours - row % neighbours, end - row);
#pragma clang loop vectorize(disable)
    for (i64 i = 0; i < count; ++i, ++row)
      results.set(i, body.finish(part_of<State>(split, rows, 0)[row].value, length));
  }
}

}  // namespace kernary::detail
