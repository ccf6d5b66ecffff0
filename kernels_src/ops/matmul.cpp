#include "../gemm/gemm.h"

auto matmuls(auto out, auto self, auto other) {
  return batch_of_products<false>(out, self, other, NoBias());
}

// Each overload sees its tensors as batches of matrices. Where other is one matrix, the batches of
// self are more rows.
// clang-format off
#pragma kernary general matmul(T<int|float|complex>[B=1, *M, K] self, T[B=1, K, N] other) \
    -> T[B, *M, N] epilogue \
    cpu(multiply_by_column(matmuls(out, self, other)(b), m)) \
        over(b < B, m < M) when(N == 1) cost(K / 2) \
    cpu(multiply_few_rows(matmuls(out, self, other)(b), n)) \
        over(b < B, n < ceil_div(N, 64)) when(N > 1 && M <= 2) cost(16 * K) \
    cpu(multiply_block(matmuls(out, self, other)(b), m, n)) \
        over(b < B, m < ceil_div(M, 192), n < ceil_div(N, 128) * (1 + (N > 64))) \
        when(N > 1 && M > 2) cost(min(M + 8, 192) * min(N, 64) * K / 8) \
    cuda(finish_product(out, sums, NoBias(), b, m, n)) over(b < B, m < M, n < N) \
        detail::cublas(self, other) \
    cuda(multiply_few_rows(matmuls(out, self, other))) \
        grid(B * M * ceil_div(N, 16)) block(256) when(M <= 4) \
    cuda(multiply_block(matmuls(out, self, other))) \
        grid(B * ceil_div(M, 64) * ceil_div(N, 64)) block(16, 16) when(M > 4)
#pragma kernary general matmul(T<int|float|complex>[B=1, *M, K] self, T[B=1, K, N=1] other) \
    -> T[B, *M, N] ditto
#pragma kernary general matmul(T<int|float|complex>[A=1, M=1, K] self, T[*B, K, N] other) \
    -> T[*B, M, N] ditto
#pragma kernary general matmul(T<int|float|complex>[*B, M, K] self, T[*B, K, N] other) \
    -> T[*B, M, N] broadcast(self, other) ditto
// clang-format on
