#include "../gemm/gemm.h"

// clang-format off
#pragma kernary general linear(T<int|float|complex>[B=1, *M, K] input, T[B=1, N, K] weight, \
        T[*M, N]? bias = none) -> T[B, *M, N] expand(bias) \
    cpu(multiply_few_rows(out, input, turned(weight), bias, b, n)) \
        over(b < B, n < ceil_div(N, 128)) when(M <= 2) cost(32 * K) \
    cpu(multiply_tile(out, input, turned(weight), bias, b, m * 132, n * 96)) \
        over(b < B, m < ceil_div(M, 132), n < ceil_div(N, 96)) when(M > 2) \
        cost(min(M, 132) * min(N, 96) * K / 16) \
    cuda(multiply_few_rows(out, input, turned(weight), bias)) grid(B * M * ceil_div(N, 16)) \
        block(256) when(M <= 4) \
    cuda(multiply_tile(out, input, turned(weight), bias)) \
        grid(B * ceil_div(M, 64) * ceil_div(N, 64)) block(16, 16) when(M > 4)
#pragma kernary general linear(T<int|float|complex>[B=1, *M, K] input, T[B=1, N=1, K] weight, \
        T[*M, N=1]? bias = none) -> T[B, *M, N] ditto
// clang-format on
