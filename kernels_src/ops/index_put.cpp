#include "indexing.h"

void copy_unless_in_place(auto out, auto self, i64 a, i64 n, auto b) {
  if (out.data != self.data) out.at(a, n, b) = self.at(a, n, b);
}

template <bool accumulate>
void put(auto out, auto indices, auto values, IntList sizes, i64 a, i64 s, auto b, Status& status) {
  Status own;
  const auto element = out.at(a, place_named(indices, sizes, s, own), b);
  status.fail_if(own.code != 0);
  if (own.code != 0) return;
  if constexpr (accumulate) {
#ifdef KERNARY_CUDA
    atomic_add(element, values(a, s, b));
#else
    element += values(a, s, b);
#endif
  } else {
    element = values.at(a, s, b);
  }
}

// clang-format off
#pragma kernary general index_put(T[*A, *N@indices, *B] self, Tensor<i32|i64>[*S]?[] indices, \
        T[*A, *S, *B] values, bool accumulate = false) -> T[*A, *N, *B] broadcast(indices) \
    expand(values) in_place(self) fails("an index is out of range") \
    check(indices > 0, "indices has no tensor") \
    check(N > 0 || S == 0, "an index is out of range, because that dimension of self is empty") \
    body(copy_unless_in_place(out, self, a, n, b)) over(a < A, n < N, b < B) detail::copies \
    body(put<false>(out, indices, values, N_sizes, a, s, b, status)) over(a < A, s < S, b < B) \
        when(!accumulate) detail::copies \
    cpu(put<true>(out, indices, values, N_sizes, a, s, b, status)) over(a < A, s < S, b < B) \
        when(accumulate) serial \
    cuda(put<true>(out, indices, values, N_sizes, a, s, b, status)) over(a < A, s < S, b < B) \
        when(accumulate)
// clang-format on

// With a mask, the n-th true element takes the n-th value. So the mask is first packed into words,
// each with a count of the true elements before it.

void pack_mask(auto words, auto indices, i64 size, i64 w) {
  u64 word = 0;
  indices([&](auto mask, int) {
    for (i64 bit = 0; bit < min(size - w * 64, i64{64}); ++bit)
      word |= u64{mask(w * 64 + bit)} << bit;
  });
  words(w) = word;
}

inline i64 ones_in(u64 word) {
  word -= word >> 1 & 0x5555'5555'5555'5555;
  word = (word & 0x3333'3333'3333'3333) + (word >> 2 & 0x3333'3333'3333'3333);
  return ((word + (word >> 4)) & 0x0F0F'0F0F'0F0F'0F0F) * 0x0101'0101'0101'0101 >> 56;
}

/// The words are counted in runs of this many, and then the runs are.
constexpr i64 run_words = 1024;

void count_run(auto counts, auto runs, auto words, i64 run) {
  i64 count = 0;
  for (i64 w = run * run_words; w < min((run + 1) * run_words, words.size(0)); ++w) {
    counts(w) = count;
    count += ones_in(i64{words(w)});
  }
  runs(run) = count;
}

void count_runs(auto runs, i64 values, Status& status) {
  i64 total = 0;
  for (i64 run = 0; run + 1 < runs.size(0); ++run) {
    const i64 count = runs(run);
    runs(run) = total;
    total += count;
  }
  runs(runs.size(0) - 1) = total;
  status.fail_if(total != values);
}

void put_if(auto out, auto self, auto indices, auto values, bool accumulate, i64 a, i64 n, i64 b,
            i64 v) {
  indices([&](auto mask, int) {
    const auto old = self(a, n, b);
    const auto value = values(a, v, b);
    out(a, n, b) = !mask(n) ? old : accumulate ? static_cast<decltype(old)>(old + value) : value;
  });
}

void put_in_turn(auto out, auto self, auto indices, auto values, auto words, auto counts, auto runs,
                 bool accumulate, i64 a, i64 n, i64 b) {
  const i64 count = values.size(1);
  if (count == 0 || runs(runs.size(0) - 1) != count)
    return copy_unless_in_place(out, self, a, n, b);
  const i64 turn =
      runs(n / 64 / run_words) + counts(n / 64) + ones_in(words(n / 64) & ((u64{1} << n % 64) - 1));
  put_if(out, self, indices, values, accumulate, a, n, b, min(turn, count - 1));
}

// clang-format off
#pragma kernary general index_put(T[*A, *N@indices, *B] self, bool[*N]?[] indices, \
        T[*A, V, *B] values, bool accumulate = false) -> T[*A, *N, *B] expand(values) \
    in_place(self) fails("values must have one row, or one for each true element of the mask") \
    check(indices == 1, "a mask must be the only tensor in indices") \
    scratch(i64[ceil_div(N, 64) * (V != 1)] words, i64[ceil_div(N, 64) * (V != 1)] counts, \
        i64[ceil_div(N, 65536) + 1] runs) \
    body(put_if(out, self, indices, values, accumulate, a, n, b, 0)) over(a < A, n < N, b < B) \
        when(V == 1) \
    body(pack_mask(words, indices, N, w)) over(w < ceil_div(N, 64)) when(V != 1) cost(64) \
    body(count_run(counts, runs, words, r)) over(r < ceil_div(N, 65536)) when(V != 1) cost(1024) \
    body(count_runs(runs, V, status)) over() when(V != 1) \
    body(put_in_turn(out, self, indices, values, words, counts, runs, accumulate, a, n, b)) \
        over(a < A, n < N, b < B) when(V != 1)
// clang-format on
