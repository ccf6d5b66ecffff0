// The GEMM library. product.h says what is computed, and each backend has these kernels for it:
//
//   multiply_block      a block of the result, for any number of rows
//   multiply_few_rows   faster for a few rows, where reading the right matrix takes the time
#pragma once

#include "product.h"

#ifdef KERNARY_CUDA
#include "cuda.h"
#else
#include "cpu/blocks.h"
#include "cpu/few_rows.h"
#endif

/// Gives the product for each b, where out(b, m, n) is the sum of left(b, m, k) * right(b, k, n)
/// and bias(m, n). The last two axes of `right` are the other way round if `is_transposed`.
template <bool is_transposed>
auto batch_of_products(auto out, auto left, auto right, auto bias) {
  return [=](i64 b) {
    const auto output = [=](i64 m, i64 first, i64 count, auto sums) {
      each_element<ValueOf<decltype(left)>>(
          count, [&](i64 j) { out(b, m, first + j) = with_bias(sums(j), bias, m, first + j); });
    };
    if constexpr (is_transposed) {
      return product_of(slice(left, b), transposed(slice(right, b)), output);
    } else {
      return product_of(slice(left, b), slice(right, b), output);
    }
  };
}
