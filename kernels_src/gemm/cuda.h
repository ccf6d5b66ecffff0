#pragma once

/// Shared memory for numbers, with no constructor to run.
template <class T, int rows, int columns>
struct SharedTable {
  // The spare column puts the elements of a column in different banks.
  alignas(16) char bytes[rows * (columns + 1) * sizeof(T)];
  T& operator()(int row, int column) {
    return reinterpret_cast<T*>(bytes)[row * (columns + 1) + column];
  }
};

/// A block gives 16 elements of one row. Each is summed by 16 threads.
void multiply_few_rows(auto out, auto left, auto right, auto bias) {
  using T = ValueOf<decltype(out)>;
  constexpr int side = 16;
  __shared__ SharedTable<T, side, side> parts;
  const i64 runs = (out.size(2) - 1) / side + 1;
  const i64 first = blockIdx.x % runs * side;
  const i64 m = blockIdx.x / runs % out.size(1);
  const i64 b = blockIdx.x / runs / out.size(1);
  // Neighbouring threads read neighbouring elements of `right`.
  const int thread = threadIdx.x;
  const int part = decltype(right)::is_dense(1) ? thread % side : thread / side;
  const int column = decltype(right)::is_dense(1) ? thread / side : thread % side;
  const i64 n = min(first + column, out.size(2) - 1);
  T sum(0);
#pragma unroll 8
  for (i64 k = part; k < left.size(2); k += side)
    sum = add_product(sum, left(b, m, k), right(b, k, n));
  parts(part, column) = sum;
  __syncthreads();
  if (thread >= side || first + thread >= out.size(2)) return;
  sum = parts(0, thread);
  for (int i = 1; i < side; ++i) sum = sum + parts(i, thread);
  out(b, m, first + thread) = with_bias(sum, bias, m, first + thread);
}

/// A block gives a 64 by 64 tile, and each of its threads 16 elements of that.
void multiply_tile(auto out, auto left, auto right, auto bias) {
  using T = ValueOf<decltype(out)>;
  constexpr int side = 64;
  constexpr int slice = 16;
  constexpr int own = side / slice;
  __shared__ SharedTable<T, slice, side> lefts;
  __shared__ SharedTable<T, slice, side> rights;
  const i64 across = (out.size(2) - 1) / side + 1;
  const i64 down = (out.size(1) - 1) / side + 1;
  const i64 first = blockIdx.x % across * side;
  const i64 top = blockIdx.x / across % down * side;
  const i64 b = blockIdx.x / across / down;
  const int x = threadIdx.x;
  const int y = threadIdx.y;
  const auto stage = [&](auto& table, bool is_dense_in_k, i64 start, i64 count, auto read) {
    const int k = is_dense_in_k ? x : y;
#pragma unroll
    for (int i = 0; i < own; ++i) {
      const int place = i * slice + (is_dense_in_k ? y : x);
      table(k, place) = start + k < left.size(2) && place < count ? read(start + k, place) : T(0);
    }
  };

  T sums[own][own] = {};
  for (i64 start = 0; start < left.size(2); start += slice) {
    stage(lefts, decltype(left)::is_dense(2), start, out.size(1) - top,
          [&](i64 k, int i) { return left(b, top + i, k); });
    stage(rights, decltype(right)::is_dense(1), start, out.size(2) - first,
          [&](i64 k, int j) { return right(b, k, first + j); });
    __syncthreads();
#pragma unroll
    for (int k = 0; k < slice; ++k) {
#pragma unroll
      for (int i = 0; i < own * own; ++i) {
        T& sum = sums[i / own][i % own];
        sum = add_product(sum, lefts(k, i / own * slice + y), rights(k, i % own * slice + x));
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < own * own; ++i) {
    const i64 m = top + i / own * slice + y;
    const i64 n = first + i % own * slice + x;
    if (m < out.size(1) && n < out.size(2))
      out(b, m, n) = with_bias(sums[i / own][i % own], bias, m, n);
  }
}
