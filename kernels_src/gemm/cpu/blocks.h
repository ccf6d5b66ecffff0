// The product of many rows. A unit of work is a block of the result, whose sums wait on the stack.
//
// For each block along k, 32 KB of the right matrix is read as panels, and the left matrix's rows
// pass over those a strip at a time. Meanwhile the next panels are prefetched.
// The frame takes under 96 KB.
#pragma once

#include "panel_stream.h"
#include "strip.h"
#ifdef __AMX_BF16__
#include "amx.h"
#endif

// The launches in the ops' declarations count their units with these sizes.
constexpr i64 unit_rows = 192;
constexpr i64 unit_columns = 64;

/// For integers and complex numbers.
void multiply_plainly(const auto& product, Span rows, Span columns) {
  using T = ValueOf<decltype(product.left)>;
  for (i64 m = rows.first; m < rows.last; ++m) {
    for (i64 n = columns.first; n < columns.last; ++n) {
      BlockTotal<T> total;
      for (i64 start = 0; start < product.depth(); start += block_depth)
        total.add(start, product.block_sum(m, n, start));
      product.output_one(m, n, total.value());
    }
  }
}

template <class T, class Strips>
class BlockMultiplier {
  static constexpr int lanes = vector_lanes<T>;
  static constexpr i64 width = block_width<T>;

 public:
  BlockMultiplier() {}

  /// With more than one run, at most half of `unit_rows`: the other half holds the earlier runs.
  template <class P>
  void multiply(const P& product, Span rows, Span columns) {
    if constexpr (may_stream<P> && !uses_amx) {
      if (can_stream(product, rows)) {
        stream_panels(product, rows, columns, sums_[0]);
        return write(product.output, rows, columns, sums_[0]);
      }
    }
    // One block at least, so that an empty sum is 0.
    i64 start = 0;
    do {
      add_block(product, rows, columns, start);
      start += block_depth;
    } while (start < product.depth());
  }

 private:
  static constexpr bool uses_amx = Strips::most_rows == 16;

  /// Not inlined, because a fused op can make it long.
  [[gnu::noinline]] static void write(const auto& shared, Span rows, Span columns, const T* sums) {
    const auto output = shared;  // Which no store can change.
    output(rows, columns, [&](i64 i, i64 j) { return sums[i * width + j]; });
  }

  void add_block(const auto& product, Span rows, Span columns, i64 start) {
    const i64 depth = min(product.depth() - start, block_depth);
    const bool is_last = start + depth == product.depth();
    const bool ends_run =
        product.depth() > run_depth<T> && (is_last || (start + block_depth) % run_depth<T> == 0);
    // The next block is further along k, or else in the next columns.
    auto next = prefetcher_of<block_depth, width>(product.right, is_last ? 0 : start + depth,
                                                  is_last ? columns.last : columns.first);
    Strip<T, Strips::most_rows, decltype(next)> strip{
        read_panels(product.right, panels_, start, depth, columns.first, columns.size()), depth,
        columns.size(), start % run_depth<T> != 0, next};
    strip.prefetcher.spread_over(ceil_div(rows.size(), Strips::most_rows) *
                                 max(Strips::prefetches(depth, columns.size()), i64{1}));
    auto reader = read_rows(product.left, rows.first, start, depth);
    for (i64 row = 0; row < rows.size();) {
      const i64 height = Strips::height_for(rows.size() - row);
      const i64 count = min(height, rows.size() - row);
#pragma clang loop unroll(disable) vectorize(disable)
      for (i64 i = 0; i < height; ++i)
        strip.rows[i] = i < count ? reader.next(rows_[i]) : strip.rows[0];
      // After the last strip comes the first strip of the next block.
      const i64 next_start = is_last ? -start : depth;
      strip.next_rows = row + height < rows.size()
                            ? height * reader.pitch()
                            : next_start * i64{sizeof(T)} - row * reader.pitch();
      // The sums of a single block need not wait, so they stay in the first-level cache.
      T* sums = sums_[product.depth() > block_depth ? row : 0];
      strips_.multiply(strip, height, sums);
      if (ends_run) sums = add_run(sums, count, start >= run_depth<T>);
      if (is_last)
        write(product.output, {rows.first + row, rows.first + row + count}, columns, sums);
      row += height;
    }
  }

  T* add_run(T* sums, i64 rows, bool has_earlier) {
    T* totals = sums + unit_rows / 2 * width;
    for (i64 i = 0; i < rows * width; i += lanes)
      vector_at(totals + i) = (has_earlier ? vector_at(totals + i) : T(0)) + vector_at(sums + i);
    return totals;
  }

  alignas(64) T sums_[unit_rows][width];
  PanelBuffer<T> panels_;
  /// A reader may write a vector past the end of a row.
  alignas(64) T rows_[Strips::most_rows][block_depth + lanes];
  Strips strips_;
};

#ifdef __AMX_BF16__
using PairStrips = AmxStrips;
#else
using PairStrips = VectorStrips<f32, true>;
#endif

template <class P>
using StripsFor = detail::If<multiplies_pairs<P>, PairStrips, VectorStrips<ValueOf<P>, false>>;

/// At most `unit_rows` rows.
template <class Strips, class P>
void multiply_in_blocks(const P& product, Span rows, Span columns) {
  using T = ValueOf<P>;
  if constexpr (multiplies_pairs<P>) {
    multiply_in_blocks<Strips>(in_pairs(product), rows, columns);
  } else {
    BlockMultiplier<T, Strips> multiplier;
    const i64 step = product.depth() > run_depth<T> ? unit_rows / 2 : unit_rows;
    for (i64 top = rows.first; top < rows.last; top += step) {
      for (i64 first = columns.first; first < columns.last; first += block_width<T>) {
        multiplier.multiply(product, {top, min(top + step, rows.last)},
                            {first, min(first + block_width<T>, columns.last)});
      }
    }
  }
}

/// The `index`-th of `parts` nearly equal parts of `size`, each a multiple of `grain` but the last.
inline Span share_of(u64 size, u64 index, u64 parts, u64 grain) {
  const u64 grains = ceil_div(size, grain);
  const auto edge = [&](u64 i) -> i64 { return min(grains * i / parts * grain, size); };
  return {edge(index), edge(index + 1)};
}

/// How many units of at most `most` make up `size`: one, or an even number, so that two threads get
/// equal work.
inline i64 even_units(i64 size, i64 most) {
  return ceil_div(size, 2 * most) * (size > most ? 2 : 1);
}

/// The unit at (m, n).
template <class P>
void multiply_block(const P& product, i64 m, i64 n) {
  const i64 across = even_units(product.columns(), unit_columns);
  const i64 down = ceil_div(product.rows(), unit_rows);
  const Span columns =
      share_of(product.columns(), n, across, max(TileShape<f32>::width, panel_width));
  if constexpr (is_floating<ValueOf<P>>) {
    using Strips = StripsFor<P>;
    multiply_in_blocks<Strips>(product, share_of(product.rows(), m, down, Strips::most_rows),
                               columns);
  } else {
    multiply_plainly(product, share_of(product.rows(), m, down, 1), columns);
  }
}
