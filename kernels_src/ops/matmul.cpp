#include "../gemm/gemm.h"

// Each overload sees its tensors as batches of matrices. Where other is one matrix, the batches of
// self are more rows.
// clang-format off
#pragma kernary general matmul(T<int|float|complex>[B=1, *M, K] self, T[B=1, K, N] other) \
    -> T[B, *M, N] \
    cpu(multiply_few_rows(out, self, other, NoBias(), b, n)) \
        over(b < B, n < ceil_div(N, 128)) when(M <= 2) cost(32 * K) \
    cpu(multiply_tile(out, self, other, NoBias(), b, m * 132, n * 96)) \
        over(b < B, m < ceil_div(M, 132), n < ceil_div(N, 96)) when(M > 2) \
        cost(min(M, 132) * min(N, 96) * K / 16) \
    cuda(multiply_few_rows(out, self, other, NoBias())) grid(B * M * ceil_div(N, 16)) block(256) \
        when(M <= 4) \
    cuda(multiply_tile(out, self, other, NoBias())) grid(B * ceil_div(M, 64) * ceil_div(N, 64)) \
        block(16, 16) when(M > 4)
#pragma kernary general matmul(T<int|float|complex>[B=1, *M, K] self, T[B=1, K, N=1] other) \
    -> T[B, *M, N] ditto
#pragma kernary general matmul(T<int|float|complex>[A=1, M=1, K] self, T[*B, K, N] other) \
    -> T[*B, M, N] ditto
#pragma kernary general matmul(T<int|float|complex>[*B, M, K] self, T[*B, K, N] other) \
    -> T[*B, M, N] broadcast(self, other) ditto
// clang-format on
