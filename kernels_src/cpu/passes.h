// The loops of a row op.
#pragma once

#include "../forms/row.h"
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

/// For rows whose elements are neighbours. A unit of work is one row.
template <int rank, class T, bool may_be_long, class Body, class Output, class... Inputs>
void pass_along(const i64* sizes, i64 length, i64 begin, i64 end, Body body, Output output,
                Inputs... inputs) {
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
      const Fold<Carried<T>> whole(passes, pass);
      Carried<T> total = whole.identity();
      traverse(pass, [&](i64 count, auto element) {
        const T part = fold_line<Columns<T, 1>::widest>(
            Fold<T>(passes, pass), count, passes.scans_in(pass), [&](i64 first, i64 i) {
              T offered;
              element(first, i, offered);
              return offered;
            });
        total = whole.combine(total, cast<Carried<T>>(part));
      });
      results[pass] = cast<T>(total);
    }
    traverse(passes.reductions, [&](i64 count, auto element) {
      const auto line = output.line(at);
      in_lanes<row_lanes<T>>(count, [&](i64 i) {
        T unused;
        line.set(i, element(0, i, unused));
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
      in_lanes<lanes>(count, [&](i64 i) { results[pass * width + i] = cast<T>(totals[i]); });
    }
    traverse(passes.reductions, [&](i64 i, T, auto to, auto result) { to.set(i, result); });
  }
}

}  // namespace kernary::detail
