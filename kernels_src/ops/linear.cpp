#include "../gemm/gemm.h"

auto linears(auto out, auto input, auto weight, auto bias) {
  return batch_of_products<true>(out, input, weight, bias);
}

// clang-format off
#pragma kernary general linear(T<int|float|complex>[B=1, *M, K] input, T[B=1, N, K] weight, \
        T[*M, N]? bias = none) -> T[B, *M, N] expand(bias) epilogue \
    cpu(multiply_by_column(linears(out, input, weight, bias)(b), m)) \
        over(b < B, m < M) when(N == 1) cost(K / 2) \
    cpu(multiply_few_rows(linears(out, input, weight, bias)(b), n)) \
        over(b < B, n < ceil_div(N, 64)) when(N > 1 && M <= 2) cost(16 * K) \
    cpu(multiply_block(linears(out, input, weight, bias)(b), m, n)) \
        over(b < B, m < ceil_div(M, 192), n < ceil_div(N, 128) * (1 + (N > 64))) \
        when(N > 1 && M > 2) cost(min(M + 8, 192) * min(N, 64) * K / 8) \
    cuda(finish_product(out, sums, bias, b, m, n)) over(b < B, m < M, n < N) \
        detail::cublas(input, transposed weight) \
    cuda(multiply_few_rows(linears(out, input, weight, bias))) \
        grid(B * M * ceil_div(N, 16)) block(256) when(M <= 4) \
    cuda(multiply_block(linears(out, input, weight, bias))) \
        grid(B * ceil_div(M, 64) * ceil_div(N, 64)) block(16, 16) when(M > 4)
#pragma kernary general linear(T<int|float|complex>[B=1, *M, K] input, T[B=1, N=1, K] weight, \
        T[*M, N=1]? bias = none) -> T[B, *M, N] ditto
// clang-format on
