// The kernels take `products(b)`, the product for each index of a batch, and find b from the grid.
#pragma once

#include "product.h"

/// Shared memory for numbers, with no constructor to run.
template <class T, int rows, int columns>
struct SharedTable {
  // The spare column puts the elements of a column in different banks.
  alignas(16) char bytes[rows * (columns + 1) * sizeof(T)];
  T& operator()(int row, int column) {
    return reinterpret_cast<T*>(bytes)[row * (columns + 1) + column];
  }
};

/// What is left to do after cuBLAS.
void finish_product(auto out, auto sums, auto bias, i64 b, i64 m, i64 n) {
  out(b, m, n) = with_bias(sums(b, m, n), bias, m, n);
}

/// A thread block of 256 gives 16 elements of one row. 16 threads share the blocks of each sum.
void multiply_few_rows(auto products) {
  using T = ValueOf<decltype(products(0))>;
  constexpr int side = 16;
  __shared__ SharedTable<T, side, side> parts;
  const i64 across = ceil_div(products(0).columns(), side);
  const i64 m = blockIdx.x / across % products(0).rows();
  const auto product = products(blockIdx.x / across / products(0).rows());
  const int part = threadIdx.x / side;
  const int column = threadIdx.x % side;
  const i64 n = blockIdx.x % across * side + column;
  BlockTotal<T> total;
  for (i64 start = 0; start < product.depth(); start += side * block_depth) {
    parts(part, column) =
        product.block_sum(m, min(n, product.columns() - 1), start + part * block_depth);
    __syncthreads();
    for (int i = 0; part == 0 && i < side && start + i * block_depth < product.depth(); ++i)
      total.add(start + i * block_depth, parts(i, column));
    __syncthreads();
  }
  if (part == 0 && n < product.columns()) product.output_one(m, n, total.value());
}

/// A thread block of 16 by 16 gives 64 by 64 elements, and each of its threads 16 of those.
void multiply_block(auto products) {
  using T = ValueOf<decltype(products(0))>;
  constexpr int side = 64;
  constexpr int slice = 16;
  constexpr int own = side / slice;
  __shared__ SharedTable<T, slice, side> lefts;
  __shared__ SharedTable<T, slice, side> rights;
  const i64 across = ceil_div(products(0).columns(), side);
  const i64 down = ceil_div(products(0).rows(), side);
  const i64 first = blockIdx.x % across * side;
  const i64 top = blockIdx.x / across % down * side;
  const auto product = products(blockIdx.x / across / down);
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  const auto stage = [&](auto& table, bool is_dense_in_k, i64 start, i64 count, auto read) {
    const int k = is_dense_in_k ? x : y;
#pragma unroll
    for (int i = 0; i < own; ++i) {
      const int place = i * slice + (is_dense_in_k ? y : x);
      table(k, place) =
          start + k < product.depth() && place < count ? read(start + k, place) : T(0);
    }
  };

  BlockTotal<T> totals[own * own];
  for (i64 block = 0; block < product.depth(); block += block_depth) {
    T sums[own * own] = {};
#pragma unroll 1
    for (i64 start = block; start < min(block + block_depth, product.depth()); start += slice) {
      stage(lefts, decltype(product.left)::is_dense(1), start, product.rows() - top,
            [&](i64 k, int i) { return product.left(top + i, k); });
      stage(rights, decltype(product.right)::is_dense(0), start, product.columns() - first,
            [&](i64 k, int j) { return product.right(k, first + j); });
      __syncthreads();
#pragma unroll
      for (int k = 0; k < slice; ++k) {
#pragma unroll
        for (int i = 0; i < own * own; ++i) {
          sums[i] =
              add_product(sums[i], lefts(k, i / own * slice + y), rights(k, i % own * slice + x));
        }
      }
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < own * own; ++i) totals[i].add(block, sums[i]);
  }
#pragma unroll
  for (int i = 0; i < own * own; ++i) {
    const i64 m = top + i / own * slice + y;
    const i64 n = first + i % own * slice + x;
    if (m < product.rows() && n < product.columns()) product.output_one(m, n, totals[i].value());
  }
}
