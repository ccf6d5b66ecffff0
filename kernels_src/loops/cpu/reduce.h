// The loops of a reduction. Rounding errors grow with the logarithm of a row's length, because
// short runs are combined in a tree. Its shape follows from the sizes alone.
#pragma once

#include "lanes.h"

namespace kernary::detail {

constexpr i64 rows_at_once = 1024;
/// Two levels of runs make up a line.
constexpr i64 longest_line = 32 * steps_in_a_run * steps_in_a_run;

/// The length of each part of a row, but the last.
inline i64 span_of(Split split, i64 length) {
  constexpr i64 whole_vectors = 64;
  if (split.parts == 1) return length;
  return ((length - 1) / (split.parts * whole_vectors) + 1) * whole_vectors;
}

/// The states of one part of every row, which may lie at any address.
template <class State>
machine::Unaligned<State>* part_of(Split split, i64 rows, i64 part) {
  return static_cast<machine::Unaligned<State>*>(split.states) + part * rows;
}

/// Combines states two by two, as a binary counter carries.
template <class Body>
struct Tree {
  using State = typename Body::State;
  const Body& body;
  State* levels;
  u64 count = 0;

  void add(State state) {
    int level = 0;
    for (u64 bits = count++; (bits & 1) != 0; bits >>= 1)
      state = body.combine(levels[level++], state);
    levels[level] = state;
  }
  State total() const {
    State state = levels[__builtin_ctzl(count)];
#pragma clang loop vectorize(disable)
    for (u64 bits = count & (count - 1); bits != 0; bits &= bits - 1) {
      state = body.combine(levels[__builtin_ctzl(bits)], state);
    }
    return state;
  }
};

template <class Body, class... Lines>
constexpr int widest_lane =
    widest_of<States<typename Body::State, 1>::widest, lane_bytes<Lines>...>;

/// The `count` must suit `fold_short_line` if `is_short`, and else `fold_line`.
template <bool is_short, class Body, class... Lines>
auto reduce_line(const Body& body, i64 count, Lines... lines) {
  constexpr int widest = widest_lane<Body, Lines...>;
  const auto value = [&](i64 first, i64 lane) { return body(lines.from(first)[lane]...); };
  if constexpr (is_short) {
    return fold_short_line<widest>(body, count, false, value);
  } else {
    constexpr int lanes = line_lanes<typename Body::State, widest>;
    Rounds<lanes> steps(count & -lanes, count >= longest_line / 2);
    return fold_line<widest, false>(body, count, false, value, [&](i64) { return steps.next(); });
  }
}

template <class Body, class... Lines>
auto reduce_in_order(const Body& body, i64 count, Lines... lines) {
  return fold_in_order(body, count, [&](i64, i64 i) { return body(lines[i]...); });
}

template <class E, Step step, int rank>
Line<E> line_to_write(const Tensor<E, step>& output, const Odometer<rank>& at) {
  return {output.address(at), output.inner_stride()};
}

template <class Body, class Value>
auto combine_four(const Body& body, Value value) {
  return body.combine(body.combine(value(0), value(1)), body.combine(value(2), value(3)));
}

/// For rows of a few elements that follow one another: each lane takes one. A unit of work is one
/// row.
template <int width, class Body, class Output, class... Inputs>
void reduce_narrow(i64 begin, i64 end, Body body, Output output, Inputs... inputs) {
  const Odometer<1> start{};
  constexpr int lanes = max(vector_bytes / widest_lane<Body, decltype(inputs.line(start))...>, 2);
  [&](auto results, auto... lines) {
    in_lanes<lanes>(end - begin, [&](i64 row) {
      const auto value = [&](int i) { return body(lines[row * width + i]...); };
      // In the order of `reduce_across`, which stands in for this loop if it is not compiled.
      auto state = body.identity();
      if constexpr (width >= 4) state = body.combine(state, combine_four(body, value));
#pragma unroll
      for (int i = width / 4 * 4; i < width; ++i) state = body.combine(state, value(i));
      results.set(row, body.finish(state, width));
    });
  }(line_to_write(output, start).from(begin), inputs.line(start).from(begin * width)...);
}

/// For rows that are one line each, of a vector at least. A unit of work is one row.
template <int rank, bool is_short, class Body, class Output, class... Inputs>
void reduce_lines(const i64* sizes, i64 length, i64 begin, i64 end, Body body, Output output,
                  Inputs... inputs) {
  Odometer<rank> at = odometer<rank>(sizes);
  at.sizes[0] = 1;
  at.seek(begin);
  each_line<1>(at, end - begin, end, [&](i64 rows) {
#pragma clang loop vectorize(disable)
    for (i64 row = 0; row < rows; ++row) {
      const auto state = reduce_line<is_short>(body, length, inputs.line(at.below(row))...);
      line_to_write(output, at.below(row)).set(0, body.finish(state, length));
    }
  });
}

/// For any rows whose elements are neighbours. A unit of work is one part of one row.
template <int rank, bool is_short, class Body, class Output, class... Inputs>
void reduce_along(const i64* sizes, i64 length, i64 rows, Split split, i64 begin, i64 end,
                  Body body, Output output, Inputs... inputs) {
  using State = typename Body::State;
  State levels[64];
  Odometer<rank> at = odometer<rank>(sizes);
  const i64 span = span_of(split, length);
  i64 row = begin < split.parts ? 0 : begin / split.parts;
  i64 part = begin - row * split.parts;
  at.seek(row * max(length, i64{1}) + min(part * span, length));
  for (i64 unit = begin; unit < end; ++unit) {
    const auto result = line_to_write(output, at);
    const i64 own = max(min(span, length - part * span), i64{0});
    State state = body.identity();
    Tree<Body> tree{body, levels};
    each_line(at, own, longest_line, [&](i64 count) {
      state = count < short_line_lanes ? reduce_in_order(body, count, inputs.line(at)...)
                                       : reduce_line<is_short>(body, count, inputs.line(at)...);
      if (count != own) tree.add(state);
    });
    if (tree.count != 0) state = tree.total();
    if (length == 0) at.seek(row + 1);
    if (split.parts == 1) {
      result.set(0, body.finish(state, length));
    } else {
      part_of<State>(split, rows, part)[row].value = state;
    }
    row += ++part == split.parts;
    part = part == split.parts ? 0 : part;
  }
}

/// The states of a run of neighbouring rows, in levels that each gather `steps_in_a_run` of the
/// level below.
template <class Body, int lanes>
class Cascade {
 public:
  using Level = States<typename Body::State, rows_at_once>;
  static constexpr int depth = 4;

  Cascade(const Body& body, Level* levels, i64 count)
      : body_(body), levels_(levels), count_(count) {
    clear(0);
  }

  /// Adds `value(i)` to each state i below `count`.
  template <class Value>
  void add(i64 count, Value value) {
    in_lanes<lanes>(count,
                    [&](i64 i) { levels_[0].set(i, body_.combine(levels_[0][i], value(i))); });
  }

  /// Follows each `add`. After the last, it leaves everything in the top level.
  void carry(bool is_last) {
    u64 steps = ++steps_;
#pragma clang loop unroll(disable)
    for (int level = 0; is_last ? level < top_ : steps % steps_in_a_run == 0 && level + 1 < depth;
         ++level) {
      if (level == top_) clear(++top_);
      Level& lower = levels_[level];
      Level& upper = levels_[level + 1];
      in_lanes<lanes>(padded(), [&](i64 i) {
        upper.set(i, body_.combine(upper[i], lower[i]));
        lower.set(i, body_.identity());
      });
      steps /= steps_in_a_run;
    }
  }

  /// Combines the states that are a multiple of `rows` apart, and gives them.
  const Level& totals(i64 rows, i64 layers) {
    Level& all = levels_[top_];
    for (; layers > 1; layers = (layers + 1) >> 1) {
      const i64 upper = ((layers + 1) >> 1) * rows;
#pragma clang loop vectorize(disable)
      for (i64 i = 0; i < (layers >> 1) * rows; ++i)
        all.set(i, body_.combine(all[i], all[upper + i]));
    }
    return all;
  }

 private:
  /// Spare lanes cost less code than a loop for the last few.
  i64 padded() const { return (count_ + lanes - 1) & -lanes; }
  void clear(int level) {
    in_lanes<lanes>(padded(), [&](i64 i) { levels_[level].set(i, body_.identity()); });
  }

  const Body& body_;
  Level* levels_;
  i64 count_;
  u64 steps_ = 0;
  int top_ = 0;
};

/// For rows that are neighbours: each lane takes one. If there are only a few, and each step along
/// them follows the last in memory, so many `layers` of steps make one line. A unit of work is one
/// part of a run of rows.
template <int rank, class Body, class Output, class... Inputs>
void reduce_across(const i64* sizes, i64 length, i64 rows, Split split, i64 layers, i64 begin,
                   i64 end, Body body, Output output, Inputs... inputs) {
  using State = typename Body::State;
  Odometer<rank> at = odometer<rank>(sizes);
  constexpr int lanes = max(vector_bytes / widest_lane<Body, decltype(inputs.line(at))...>, 2);
  using Sums = Cascade<Body, lanes>;
  typename Sums::Level levels[Sums::depth];
  const i64 span = span_of(split, length);
  for (i64 unit = begin; unit < end; ++unit) {
    const i64 run = unit / split.parts;
    const i64 part = unit % split.parts;
    i64 left = min(span, length - part * span);
    const i64 count = seek_rows(at, run, rows_at_once, length, left > 0 ? part * span : 0);
    const i64 first_row = run / ((sizes[0] - 1) / rows_at_once + 1) * sizes[0] + at.index[0];
    const auto results = line_to_write(output, at);
    Sums sums(body, levels, layers * count);
    each_line<1>(at, left, left, [&](i64 steps) {
      const auto value = [&](i64 step, i64 i) { return body(inputs.line(at.below(step))[i]...); };
      // Four lines go in at once, which saves traffic in states. Memory is faster if they lie
      // apart.
      const i64 quarter = steps / (4 * layers) * layers;
      for (i64 step = 0; step < steps - 3 * quarter; step += layers) {
        if (step < quarter) {
          sums.add(layers * count, [&](i64 i) {
            return combine_four(body, [&](int k) { return value(step + k * quarter, i); });
          });
          left -= 4 * layers;
        } else {
          const i64 last = min(layers, steps - 3 * quarter - step);
          sums.add(last * count, [&](i64 i) { return value(step + 3 * quarter, i); });
          left -= last;
        }
        sums.carry(left == 0);
      }
    });
    const auto& totals = sums.totals(count, layers);
    if (split.parts == 1) {
      in_lanes<lanes>(count, [&](i64 i) { results.set(i, body.finish(totals[i], length)); });
      continue;
    }
    auto* waiting = part_of<State>(split, rows, part) + first_row;
#pragma clang loop vectorize(disable)
    for (i64 i = 0; i < count; ++i) waiting[i].value = totals[i];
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
