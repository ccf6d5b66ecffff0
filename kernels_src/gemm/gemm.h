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

/// The output of a product that calls `store(m, n, sum)` for each element.
template <class T>
auto element_output(auto store) {
  return [=](Span rows, Span columns, auto sums) {
    for (i64 i = 0; i < rows.size(); ++i)
      each_element<T>(columns.size(),
                      [&](i64 j) { store(rows.first + i, columns.first + j, sums(i, j)); });
  };
}

/// Gives the product for each b, where out(b, m, n) is the sum of left(b, m, k) * right(b, k, n)
/// and bias(m, n). The last two axes of `right` are the other way round if `is_transposed`.
template <bool is_transposed>
auto batch_of_products(auto out, auto left, auto right, auto bias) {
  return [=](i64 b) {
    const auto output = element_output<ValueOf<decltype(left)>>(
        [=](i64 m, i64 n, auto sum) { out(b, m, n) = with_bias(sum, bias, m, n); });
    if constexpr (is_transposed) {
      return product_of(slice(left, b), transposed(slice(right, b)), output);
    } else {
      return product_of(slice(left, b), slice(right, b), output);
    }
  };
}
