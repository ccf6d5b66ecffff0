// Non-temporal (streaming) stores for large results. They bypass the CPU's caches, which saves
// reading each cache line before it is written.
#pragma once

#include "operands.h"

namespace kernary::detail {

#ifdef __x86_64__
constexpr bool has_streams = true;
/// Ends a kernel that streamed, so that other threads see its stores.
inline void finish_streams() { __builtin_ia32_sfence(); }
#else
// ARM cores notice a run of whole lines by themselves.
constexpr bool has_streams = false;
inline void finish_streams() {}
#endif

/// An EPYC with AVX2 reads memory half as fast again in four places at once, if they are pages
/// apart. One with AVX-512 then streams at as little as half the speed.
constexpr bool gains_from_parts = vector_bytes < 64;

/// Visits each multiple of `step` below `end` once, taking four parts of the range in rotation.
template <i64 step>
class Interleaved {
 public:
  Interleaved(i64 end, bool is_parted)
      // The parts are out of step, or they would crowd into the same sets of each cache.
      : end_(end), part_(is_parted ? (end / (4 * step) + 2 | 1) * step : step) {}

  i64 next() {
    const i64 place = place_;
    place_ += part_;
    if (place_ >= end_) place_ = start_ += step;
    return place;
  }

 private:
  i64 end_;
  i64 part_;
  i64 start_ = 0;
  i64 place_ = 0;
};

template <class E>
struct StreamedLine {
  char* start;
  bool streams;
};
template <class E>
constexpr int lane_bytes<StreamedLine<E>> = lane_bytes<Line<E>>;

/// A dense output, which is streamed if `streams`.
template <class E>
struct Streamed : Tensor<E, Step::dense> {
  bool streams;

  template <int rank>
  StreamedLine<E> line(const Odometer<rank>& at) const {
    return {this->address(at), streams};
  }
};

template <class E>
Streamed<E> streamed(Tensor<E, Step::dense> output, bool streams) {
  return {output, streams};
}

/// An input that is wider than the result outruns the hardware's prefetcher. The others are faster
/// when left to it, and so is any input on a machine that reads in parts.
template <class Result, class Operand>
void prefetch_if_wider(Operand /*operand*/) {}
template <class Result, class E>
  requires(E::bytes > Result::bytes && !gains_from_parts)
void prefetch_if_wider(Line<E> line) {
  prefetch<cache_line / Result::bytes>(line);
}

template <int lanes, bool in_order, class E, class Value, class... Inputs>
void write_line(StreamedLine<E> output, i64 count, Value value, Inputs... inputs) {
  using Bytes = char __attribute__((vector_size(vector_bytes)));
  constexpr i64 line = cache_line / E::bytes;
  constexpr i64 elements_ahead = 1024;
  const i64 gap = -reinterpret_cast<i64>(output.start) & (cache_line - 1);
  // Part of a cache line must wait for the rest to be read, which undoes the gain of a few lines.
  const bool gains = (gap == 0 && (count & (line - 1)) == 0) || count >= 32 * line;
  const bool streams = has_streams && output.streams && gains && (gap & (E::bytes - 1)) == 0;
  // What is before the whole cache lines, and then what is after them, by one copy of the code.
  i64 first = 0;
#pragma clang loop unroll(disable)
  for (i64 plain = streams ? gap / E::bytes : count;; plain = count - first) {
    write_line<lanes, in_order>(Line<E>{output.start, 1}.from(first), plain,
                                [&](i64, i64 i) { return value(first, i); });
    first += plain;
    if (first == count) return;
    const i64 whole = (count - first) & -line;
    Interleaved<line> lines(whole, gains_from_parts && !in_order && whole >= 1024 * line);
#pragma clang loop unroll(disable)
    for (i64 left = whole; left != 0; left -= line) {
      const i64 start = first + lines.next();
      (prefetch_if_wider<E>(inputs.from(start + elements_ahead)), ...);
      constexpr int width = min(lanes, int{line});
      alignas(cache_line) Bytes staged[cache_line / vector_bytes];
      const Line<E> to{reinterpret_cast<char*>(staged), 1};
      in_lanes<width, line / width>(line, [&](i64 i) { to.set(i, value(start, i)); });
#pragma unroll
      for (i64 i = 0; i < cache_line / vector_bytes; ++i) {
        __builtin_nontemporal_store(staged[i],
                                    reinterpret_cast<Bytes*>(output.start + start * E::bytes) + i);
      }
    }
    first += whole;
  }
}

}  // namespace kernary::detail
