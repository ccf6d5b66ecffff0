#include "../gemm/gemm.h"

/// A batch of one product.
auto packed_linear(auto out, auto input, const auto* weight, auto bias) {
  return [=](i64) {
    const auto output = element_output<ValueOf<decltype(input)>>(
        [=](i64 m, i64 n, auto sum) { out(m, n) = with_bias(sum, bias, n); });
    return product_of(input, packed(weight, input.size(1), out.size(1)), output);
  };
}

// `linear`, where weight[p, k, j] is the plain weight's [16 * p + j, k], or 0 past its end.
// clang-format off
#pragma kernary general packed_linear(T<float>[*M, K] input, T[ceil_div(features, 16), K, 16] weight, \
        T[features]? bias = none, *, int features) -> T[*M, features] pointers(weight) epilogue \
    cpu(multiply_block(packed_linear(out, input, weight, bias)(0), m, n)) \
        over(m < ceil_div(M, 192), n < ceil_div(features, 128) * (1 + (features > 64))) \
        cost(min(M + 8, 192) * min(features, 64) * K / 8) \
    cuda(multiply_few_rows(packed_linear(out, input, weight, bias))) \
        grid(M * ceil_div(features, 16)) block(256) when(M <= 4) \
    cuda(multiply_block(packed_linear(out, input, weight, bias))) \
        grid(ceil_div(M, 64) * ceil_div(features, 64)) block(16, 16) when(M > 4)
// clang-format on
