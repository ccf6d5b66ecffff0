// Attention on a GPU. A thread block of 32 by 4 gives 128 columns of the result for 16 queries.
// Each warp has 4 of those queries. Its lanes take a key each for the scores, and then columns for
// the weighted sum.
#pragma once

#include "../gemm/cuda.h"
#include "head.h"

void attend_in_block(auto heads, i64 head_count) {
  using T = typename decltype(heads(0, 0))::T;
  constexpr int warp = 32;
  constexpr int own = 4;
  __shared__ SharedTable<T, own * own, warp> queries;
  __shared__ SharedTable<T, warp, warp> keys;
  __shared__ SharedTable<T, own * own, warp> weights;
  const i64 length = heads(0, 0).query.size(0);
  const i64 across = ceil_div(heads(0, 0).value.size(1), own * warp);
  const i64 down = ceil_div(length, own * own);
  const i64 index = blockIdx.x / across / down;
  const auto head = heads(index / head_count, index % head_count);
  const i64 left = blockIdx.x % across * own * warp;
  const i64 top = blockIdx.x / across % down * own * own;
  const int lane = threadIdx.x;
  const int row = threadIdx.y * own;
  const auto stage = [&](auto& table, int rows, const auto& matrix, i64 first, i64 e) {
    for (int i = threadIdx.y; i < rows; i += own) {
      const bool is_inside = first + i < matrix.size(0) && e + lane < matrix.size(1);
      table(i, lane) = is_inside ? matrix(first + i, e + lane) : T(0);
    }
  };

  T largest[own] = {lowest<T>, lowest<T>, lowest<T>, lowest<T>};
  T totals[own] = {};
  T sums[own * own] = {};
  const i64 end = head.keys_for(min(top + own * own, length) - 1);
  for (i64 first = 0; first < end; first += warp) {
    T scores[own] = {};
    for (i64 e = 0; e < head.key.size(1); e += warp) {
      stage(queries, own * own, head.query, top, e);
      stage(keys, warp, head.key, first, e);
      __syncthreads();
      for (int k = 0; k < warp; ++k) {
#pragma unroll
        for (int i = 0; i < own; ++i)
          scores[i] = add_product(scores[i], queries(row + i, k), keys(lane, k));
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < own; ++i) {
      const i64 l = min(top + row + i, length - 1);
      const T score =
          first + lane < head.keys_for(l) ? head.score(scores[i], l, first + lane) : lowest<T>;
      T most = max(largest[i], score);
      for (int half = warp / 2; half > 0; half /= 2)
        most = max(most, __shfl_xor_sync(~0U, most, half));
      const T shrinkage = detail::exp_of_nonpositive(largest[i] - offset_for(most));
      const T weight = detail::exp_of_nonpositive(score - offset_for(most));
      largest[i] = most;
      weights(row + i, lane) = weight;
      totals[i] = add_product(weight, totals[i], shrinkage);
#pragma unroll
      for (int j = 0; j < own; ++j) sums[i * own + j] *= shrinkage;
    }
    __syncthreads();
    for (int s = 0; s < warp && first + s < end; ++s) {
#pragma unroll
      for (int j = 0; j < own; ++j) {
        const i64 v = left + j * warp + lane;
        const T value = v < head.value.size(1) ? head.value(first + s, v) : T(0);
#pragma unroll
        for (int i = 0; i < own; ++i)
          sums[i * own + j] = add_product(sums[i * own + j], weights(row + i, s), value);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < own; ++i) {
    for (int half = warp / 2; half > 0; half /= 2)
      totals[i] += __shfl_xor_sync(~0U, totals[i], half);
#pragma unroll
    for (int j = 0; j < own; ++j) {
      const i64 v = left + j * warp + lane;
      if (top + row + i < length && v < head.value.size(1))
        head.output(top + row + i, v, sums[i * own + j] * reciprocal_of_total(totals[i]));
    }
  }
}
