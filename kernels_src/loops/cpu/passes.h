// The loops of a row op.
#pragma once

#include "../common/row.h"
#include "lanes.h"

namespace kernary::detail {

constexpr i64 rows_at_once = 256;
/// On the stack. Beyond this, `keep` computes its value again.
constexpr i64 most_kept_bytes = 256 * 1024;

/// Where a pass keeps or finds the values of one line.
template <class T>
struct KeptLine {
  T* values;
  bool fits;

  /// A line that does not fit is stored, to no purpose, in spare room at the end.
  KeptLine(T* all, i64 first, i64 count, bool may_be_long)
      : fits(!may_be_long || first + count <= most_kept_bytes / i64{sizeof(T)}) {
    values = all + (fits ? first : most_kept_bytes / i64{sizeof(T)});
  }
  static i64 bytes_for(const Passes& passes, i64 count, i64 longest_line) {
    return passes.keeps == 0
               ? 0
               : min(count * i64{sizeof(T)}, most_kept_bytes + longest_line * i64{sizeof(T)});
  }

  /// Calls `run(has_kept)` with a constant.
  template <bool may_be_long, class Run>
  void branch(const Passes& passes, int pass, Run run) const {
    if constexpr (may_be_long) {
      if (passes.loads_kept(pass) && fits) return run(true);
      run(false);
    } else {
      run(passes.loads_kept(pass));
    }
  }
};

/// Runs the body for one element, and sees to what it keeps and scans.
template <class T, class Body, class... Values>
auto run_element(RowState<T>& state, const Passes& passes, T* kept, Carried<T>& carry,
                 const Body& body, Values... values) {
  if (state.has_kept) state.kept = *kept;
  if (passes.scans_in(state.pass)) state.before = carry;
  const auto result = run_body(state, passes, body, values...);
  if (passes.stores_kept(state.pass)) *kept = state.kept;
  if (passes.scans_in(state.pass)) carry = state.before + cast<Carried<T>>(state.addend);
  return result;
}

template <class T>
constexpr int row_lanes = max(vector_bytes / Columns<T, 1>::widest, 2);

/// Starts to read an operand's elements, if it has any in memory.
template <i64 count, class Operand>
void prefetch(Operand) {}
template <i64 count, class E>
void prefetch(Line<E> line) {
#pragma unroll
  for (i64 i = 0; i < count; i += cache_line / E::bytes) __builtin_prefetch(line.from(i).start);
}

/// For rows that are one line each, of a vector at least, and that fit what can be kept. A unit of
/// work is one row.
template <int rank, class T, bool is_short, class Body, class Output, class First, class... Rest>
void pass_lines(const i64* sizes, i64 length, i64 begin, i64 end, Body body, Output output,
                First input, Rest... others) {
  constexpr int widest = Columns<T, 1>::widest;
  // A pass is made along several rows before the next, so that none waits for the last's result.
  constexpr i64 most_rows = 32;
  const i64 batch = clamp((is_short ? 1024 : 2048) / length, 1, most_rows);
  Odometer<rank> at = odometer<rank>(sizes);
  const Passes passes =
      find_passes<T, Body, decltype(input.line(at)[0]), decltype(others.line(at)[0])...>();
  // If the body keeps nothing, a narrow input is kept, to be widened only once.
  constexpr bool is_widened =
      is_same<decltype(input.line(at)[0]), T> && First::element_bytes < sizeof(T);
  const bool keeps_input = is_widened && passes.keeps == 0 && passes.reductions > 1;
  const i64 kept_count = passes.keeps != 0 || keeps_input ? batch * length : 0;
  auto* kept = static_cast<T*>(__builtin_alloca_with_align(kept_count * sizeof(T), 512));
  T results[most_reductions][most_rows];
  at.sizes[0] = 1;
  at.seek(begin);
  while (begin < end) {
    const i64 rows = min(min(at.sizes[1] - at.index[1], end - begin), batch);
    Carried<T> carry;
    const auto run = [&](int pass, i64 row, i64 i, T& offered, auto line, auto... lines) {
      T* own = kept + row * length + i;
      auto value = line[i];
      if constexpr (is_widened) {
        if (keeps_input && pass == 0) *own = value;
        if (keeps_input && pass != 0) value = *own;
      }
      RowState<T> state{pass, length, i, results[0] + row, most_rows, passes.loads_kept(pass)};
      const auto result = run_element(state, passes, own, carry, body, value, lines[i]...);
      offered = state.offered;
      return result;
    };
#pragma unroll
    for (int pass = 0; pass < passes.reductions; ++pass) {
      const Fold<T> fold(passes, pass);
      const Fold<Carried<T>> whole(passes, pass);
      const bool scans = passes.scans_in(pass);
#pragma clang loop vectorize(disable) unroll(disable)
      for (i64 row = 0; row < rows; ++row) {
        carry = Carried<T>();
        const Odometer<rank> start = at.below(row);
        const auto line = input.line(start);
        i64 done = 0;
        const auto offer = [&](i64 first, i64 i) {
          T offered;
          run(pass, row, done + first + i, offered, line, others.line(start)...);
          return offered;
        };
        if constexpr (is_short) {
          results[pass][row] = fold_short_line<widest>(fold, length, scans, offer);
        } else {
          constexpr i64 lanes = line_lanes<T, widest>;
          // The second pass finds its row in the cache, so it has the next ones fetched meanwhile.
          const auto ahead = input.line(at.below(row + batch));
          const auto next = [&](i64 first) {
            if (pass == 1) prefetch<lanes>(ahead.from(done + first));
            return first;
          };
          Carried<T> total = whole.identity();
#pragma clang loop unroll(disable)
          do {
            // A last run that is too short for a vector reaches back into the one before.
            const i64 count = min(length - done, steps_in_a_run * lanes);
            const T part = fold_line<widest, true>(fold, count, scans, offer, next);
            total = whole.combine(total, cast<Carried<T>>(part));
            done += count;
          } while (done < length);
          results[pass][row] = fold.finish(cast<T>(total), length);
        }
      }
      // One division serves several short rows.
      if constexpr (is_short) {
        if (!fold.is_mean) continue;
        in_lanes<row_lanes<T>>(
            rows, [&](i64 row) { results[pass][row] = fold.finish(results[pass][row], length); });
      }
    }
#pragma clang loop unroll(disable)
    for (i64 row = 0; row < rows; ++row) {
      carry = Carried<T>();
      const Odometer<rank> start = at.below(row);
      // A result that is streamed has an input that comes from memory.
      if constexpr (is_short && requires { output.streams; }) {
        for (i64 i = 0; i < length; i += short_line_lanes)
          prefetch<1>(input.line(at.below(row + batch)).from(i));
      }
      // An operand that is fixed along the row is read here, or stores would keep it in the loop.
      [&](auto... lines) {
        write_line<row_lanes<T>, true>(output.line(start), length, [&](i64 first, i64 i) {
          T unused;
          return run(passes.reductions, row, first + i, unused, lines...);
        });
      }(input.line(start), others.line(start)...);
    }
    begin += rows;
    at.index[1] += rows - 1;
    at.template advance<1>();
  }
}

/// For any rows whose elements are neighbours. A unit of work is one row.
template <int rank, class T, bool may_be_long, class Body, class Output, class... Inputs>
void pass_along(const i64* sizes, i64 length, i64 begin, i64 end, Body body, Output output,
                Inputs... inputs) {
  constexpr int widest = Columns<T, 1>::widest;
  constexpr i64 longest_line = 4096;
  Odometer<rank> at = odometer<rank>(sizes);
  const Passes passes = find_passes<T, Body, decltype(inputs.line(at)[0])...>();
  auto* kept = static_cast<T*>(
      __builtin_alloca_with_align(KeptLine<T>::bytes_for(passes, length, longest_line), 512));
  at.seek(begin * length);
  for (; begin < end; ++begin) {
    const Odometer<rank> start = at;
    T results[most_reductions];
    // Calls `loop(count, element)` for each line, where `element(first, i, offered)` runs the body.
    const auto traverse = [&](int pass, auto loop) {
      at = start;
      i64 done = 0;
      Carried<T> carry{};
      each_line(at, length, longest_line, [&](i64 count) {
        const KeptLine<T> line(kept, done, count, may_be_long);
        line.template branch<may_be_long>(passes, pass, [&](bool has_kept) {
          [&](auto... lines) {
            loop(count, [&](i64 first, i64 i, T& offered) {
              RowState<T> state{pass, length, done + first + i, results, 1, has_kept};
              const auto result = run_element(state, passes, line.values + first + i, carry, body,
                                              lines.from(first)[i]...);
              offered = state.offered;
              return result;
            });
          }(inputs.line(at)...);
        });
        done += count;
      });
    };
#pragma unroll
    for (int pass = 0; pass < passes.reductions; ++pass) {
      const Fold<T> fold(passes, pass);
      const Fold<Carried<T>> whole(passes, pass);
      Carried<T> total = whole.identity();
      traverse(pass, [&](i64 count, auto element) {
        const auto offer = [&](i64 first, i64 i) {
          T offered;
          element(first, i, offered);
          return offered;
        };
        const T part = count < narrow_lanes<widest> ? fold_in_order(fold, count, offer)
                                                    : fold_line<widest, false>(
                                                          fold, count, passes.scans_in(pass), offer,
                                                          [](i64 first) { return first; });
        total = whole.combine(total, cast<Carried<T>>(part));
      });
      results[pass] = fold.finish(cast<T>(total), length);
    }
    traverse(passes.reductions, [&](i64 count, auto element) {
      write_line<row_lanes<T>, true>(output.line(at), count, [&](i64 first, i64 i) {
        T unused;
        return element(first, i, unused);
      });
    });
  }
}

/// For rows that are neighbours: each lane takes one. A unit of work is a run of rows.
template <int rank, class T, bool may_be_long, class Body, class Output, class... Inputs>
void pass_across(const i64* sizes, i64 length, i64 begin, i64 end, Body body, Output output,
                 Inputs... inputs) {
  constexpr i64 width = rows_at_once;
  constexpr int lanes = row_lanes<T>;
  Odometer<rank> at = odometer<rank>(sizes);
  const Passes passes = find_passes<T, Body, decltype(inputs.line(at)[0])...>(true);
  auto* kept = static_cast<T*>(
      __builtin_alloca_with_align(KeptLine<T>::bytes_for(passes, length * width, width), 512));
  alignas(64) T results[most_reductions * width];
  alignas(64) Carried<T> totals[width];
  alignas(64) Carried<T> carries[width];
  for (; begin < end; ++begin) {
    const i64 count = seek_rows(at, begin, width, length, 0);
    const Odometer<rank> start = at;
    // Calls `use(i, offered, result)` for each element of row i.
    const auto traverse = [&](int pass, auto use) {
      at = start;
      if (passes.scans_in(pass)) in_lanes<lanes>(count, [&](i64 i) { carries[i] = Carried<T>(); });
      for (i64 index = 0; index < (passes.is_once(pass) ? 1 : length);
           ++index, at.template advance<1>()) {
        const KeptLine<T> line(kept, index * width, width, may_be_long);
        line.template branch<may_be_long>(passes, pass, [&](bool has_kept) {
          [&](auto to, auto... lines) {
            in_lanes<lanes>(count, [&](i64 i) {
              RowState<T> state{pass, length, index, results + i, width, has_kept, true};
              const auto result =
                  run_element(state, passes, line.values + i, carries[i], body, lines[i]...);
              use(i, state.offered, to, result);
            });
          }(output.line(at), inputs.line(at)...);
        });
      }
    };
#pragma unroll
    for (int pass = 0; pass < passes.reductions; ++pass) {
      const Fold<Carried<T>> fold(passes, pass);
      in_lanes<lanes>(count, [&](i64 i) { totals[i] = fold.identity(); });
      traverse(pass, [&](i64 i, T offered, auto, auto) {
        totals[i] = fold.combine(totals[i], cast<Carried<T>>(offered));
      });
      in_lanes<lanes>(count, [&](i64 i) {
        results[pass * width + i] = Fold<T>(passes, pass).finish(cast<T>(totals[i]), length);
      });
    }
    traverse(passes.reductions, [&](i64 i, T, auto to, auto result) { to.set(i, result); });
  }
}

}  // namespace kernary::detail
