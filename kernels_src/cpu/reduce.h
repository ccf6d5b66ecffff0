// The loops of a reduction. Rounding errors grow with the logarithm of a row's length, because
// short runs are combined in a tree. Its shape follows from the sizes alone.
#pragma once

#include "lanes.h"

namespace kernary::detail {

constexpr i64 rows_at_once = 1024;

/// How many parts each row has, and where their states wait if it has several.
struct Split {
  i64 parts;
  void* states;

  i64 span(i64 length) const {
    constexpr i64 whole_vectors = 64;
    return parts == 1 ? length : ((length - 1) / (parts * whole_vectors) + 1) * whole_vectors;
  }
  template <class State>
  char* address(i64 row, i64 part) const {
    return static_cast<char*>(states) + (row * parts + part) * sizeof(State);
  }
};

/// The operand that gives each element's place in its row.
template <Step step>
struct Indices {
  const i64* strides;

  struct Steps {
    i64 first;
    i64 stride;
    i64 operator[](i64 i) const { return first + i * stride; }
    Steps from(i64 i) const { return {(*this)[i], stride}; }
  };
  template <int rank>
  Steps line(const Odometer<rank>& at) const {
    i64 first = 0;
#pragma unroll
    for (int dim = 0; dim < rank; ++dim) first += at.index[dim] * strides[dim];
    return {first, step == Step::dense ? 1 : step == Step::fixed ? 0 : strides[0]};
  }
};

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

template <class Body, class... Lines>
auto reduce_line(const Body& body, i64 count, Lines... lines) {
  return fold_line<widest_lane<Body, Lines...>>(
      body, count, false, [&](i64 first, i64 lane) { return body(lines.from(first)[lane]...); });
}

template <class E, Step step, int rank>
Line<E> line_to_write(const Tensor<E, step>& output, const Odometer<rank>& at) {
  return {output.address(at), output.inner_stride()};
}

/// For rows whose elements are neighbours. A unit of work is one part of one row.
template <int rank, class Body, class Output, class... Inputs>
void reduce_along(const i64* sizes, i64 length, Split split, i64 begin, i64 end, Body body,
                  Output output, Inputs... inputs) {
  using State = typename Body::State;
  constexpr i64 longest_line = 8192;
  State levels[64];
  Odometer<rank> at = odometer<rank>(sizes);
  const i64 span = split.span(length);
  i64 row = begin < split.parts ? 0 : begin / split.parts;
  i64 part = begin - row * split.parts;
  at.seek(row * max(length, i64{1}) + min(part * span, length));
  for (i64 unit = begin; unit < end; ++unit) {
    const auto result = line_to_write(output, at);
    const i64 own = max(min(span, length - part * span), i64{0});
    State state = body.identity();
    Tree<Body> tree{body, levels};
    each_line(at, own, longest_line, [&](i64 count) {
      state = reduce_line(body, count, inputs.line(at)...);
      if (count != own) tree.add(state);
    });
    if (tree.count != 0) state = tree.total();
    if (length == 0) at.seek(row + 1);
    if (split.parts == 1) {
      result.set(0, body.finish(state, length));
    } else {
      __builtin_memcpy(split.address<State>(row, part), &state, sizeof state);
    }
    row += ++part == split.parts;
    part = part == split.parts ? 0 : part;
  }
}

/// For rows that are neighbours: each lane takes one. A unit of work is one part of a run of rows.
template <int rank, class Body, class Output, class... Inputs>
void reduce_across(const i64* sizes, i64 length, Split split, i64 begin, i64 end, Body body,
                   Output output, Inputs... inputs) {
  using State = typename Body::State;
  constexpr i64 width = rows_at_once;
  constexpr i64 branches = 16;
  constexpr int depth = 4;
  Odometer<rank> at = odometer<rank>(sizes);
  constexpr int lanes = max(vector_bytes / widest_lane<Body, decltype(inputs.line(at))...>, 2);
  States<State, width> levels[depth];
  for (i64 unit = begin; unit < end; ++unit) {
    const i64 run = unit / split.parts;
    const i64 part = unit % split.parts;
    const i64 first = part * split.span(length);
    const i64 own = min(split.span(length), length - first);
    const i64 count = seek_rows(at, run, width, length, own > 0 ? first : 0);
    const i64 first_row = run / ((sizes[0] - 1) / width + 1) * sizes[0] + at.index[0];
    const auto results = line_to_write(output, at);
    const auto clear = [&](int level) {
      in_lanes<lanes>(count, [&](i64 i) { levels[level].set(i, body.identity()); });
    };
    const auto merge = [&](int to, int from) {
      in_lanes<lanes>(
          count, [&](i64 i) { levels[to].set(i, body.combine(levels[to][i], levels[from][i])); });
    };
    int used = 0;
    // The values of the rows' next elements. Two go in at once, to halve the traffic in states.
    const auto next = [&] {
      const auto values = [&](auto... lines) {
        return [=, &body](i64 i) { return body(lines[i]...); };
      }(inputs.line(at)...);
      at.template advance<1>();
      return values;
    };
    if (own > 0 && own % 2 != 0) {
      const auto values = next();
      in_lanes<lanes>(count,
                      [&](i64 i) { levels[0].set(i, body.combine(body.identity(), values(i))); });
    } else {
      clear(0);
    }
    for (i64 step = 0; step < own / 2; ++step) {
#pragma clang loop unroll(disable)
      for (i64 level = 0, rest = step; rest != 0 && rest % branches == 0 && level + 1 < depth;
           ++level, rest /= branches) {
        if (level == used) clear(++used);
        merge(level + 1, level);
        clear(level);
      }
      const auto one = next();
      const auto other = next();
      in_lanes<lanes>(count, [&](i64 i) {
        levels[0].set(i, body.combine(levels[0][i], body.combine(one(i), other(i))));
      });
    }
#pragma clang loop unroll(disable)
    for (int level = 1; level <= used; ++level) merge(0, level);
    if (split.parts == 1) {
      in_lanes<lanes>(count, [&](i64 i) { results.set(i, body.finish(levels[0][i], length)); });
      continue;
    }
#pragma clang loop vectorize(disable)
    for (i64 i = 0; i < count; ++i) {
      const State state = levels[0][i];
      __builtin_memcpy(split.address<State>(first_row + i, part), &state, sizeof state);
    }
  }
}

/// Finishes the rows that were reduced in parts. A unit of work is one row.
template <int rank, bool is_across, class Body, class Output>
void join_parts(const i64* sizes, i64 length, Split split, i64 begin, i64 end, Body body,
                Output output) {
  using State = typename Body::State;
  State levels[64];
  Odometer<rank> at = odometer<rank>(sizes);
  const i64 neighbours = is_across ? sizes[0] : 1;
  for (i64 row = begin; row < end; ++row) {
    Tree<Body> tree{body, levels};
    for (i64 part = 0; part < split.parts; ++part) {
      State state;
      __builtin_memcpy(&state, split.address<State>(row, part), sizeof state);
      tree.add(state);
    }
    at.seek(row / neighbours * neighbours * length + row % neighbours);
    line_to_write(output, at).set(0, body.finish(tree.total(), length));
  }
}

}  // namespace kernary::detail
