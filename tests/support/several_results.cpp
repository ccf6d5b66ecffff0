#include "tests/support/several_results.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "runtime/backends/cuda/transfer.h"
#include "tests/support/reference.h"

namespace kernary::test {
namespace {

/// Multiples of 1/8, which every float dtype holds and adds exactly.
Tensor eighths(const TensorMeta& meta, std::int64_t seed) {
  Tensor tensor = make_tensor(meta);
  for (const Index& at : all_indices(meta.sizes())) {
    seed = ((seed * 37) + 11) % 101;
    set_element(tensor, at, static_cast<double>(seed - 50) / 8);
  }
  return tensor;
}

void check_add_rms_norm(const Cache& cache, const TensorMeta& meta, bool in_place) {
  const std::int64_t length = meta.sizes()[1];
  const Tensor x = eighths(meta, 1);
  const Tensor residual = eighths(meta, 2);
  const Tensor weight = eighths(TensorMeta(meta.dtype(), {length}, {.device = meta.device()}), 3);
  const std::array given = {cuda::upload(eighths(meta, 1)), cuda::upload(eighths(meta, 2))};
  const Op op = cache.op("add_rms_norm");
  const std::vector<Tensor> results =
      in_place ? op.run_all(given[0], given[1], cuda::upload(weight), 0.5, out(given))
               : op.run_all(given[0], given[1], cuda::upload(weight), 0.5);
  ASSERT_EQ(results.size(), 2);
  const Tensor normed = cuda::download(in_place ? given[0] : results[0]);
  const Tensor sum = cuda::download(in_place ? given[1] : results[1]);
  for (std::int64_t row = 0; row < meta.sizes()[0]; ++row) {
    const auto added = [&](std::int64_t i) {
      return (element(x, {row, i}) + element(residual, {row, i})).real();
    };
    long double squares = 0;
    for (std::int64_t i = 0; i < length; ++i) squares += added(i) * added(i);
    for (std::int64_t i = 0; i < length; ++i) {
      const long double wanted =
          added(i) / std::sqrt((squares / length) + 0.5) * element(weight, {i}).real();
      ASSERT_EQ(element(sum, {row, i}).real(), added(i)) << to_string(meta);
      ASSERT_LE(std::abs(element(normed, {row, i}).real() - wanted),
                4 * epsilon_of(meta.dtype()) * std::abs(wanted))
          << to_string(meta);
    }
  }
}

void check_split(const Cache& cache, const TensorMeta& first, const TensorMeta& second) {
  const Tensor a = eighths(first, 4);
  const Tensor b = eighths(second, 5);
  const std::vector<Tensor> results = cache.op("split").run_all(cuda::upload(a), cuda::upload(b));
  ASSERT_EQ(results.size(), 3);
  const std::array got = {cuda::download(results[0]), cuda::download(results[1]),
                          cuda::download(results[2])};
  ASSERT_EQ(got[0].dtype(), first.dtype());
  ASSERT_EQ(got[1].dtype(), DType::i32);
  ASSERT_EQ(got[2].dtype(), DType::boolean);
  for (const Index& at : all_indices(first.sizes())) {
    const long double sum = (element(a, at) + element(b, at)).real();
    ASSERT_EQ(element(got[0], at).real(), sum - std::floor(sum)) << to_string(second);
    ASSERT_EQ(element(got[1], at).real(), std::floor(sum)) << to_string(second);
    ASSERT_EQ(element(got[2], at).real(), sum < 0) << to_string(second);
  }
}

}  // namespace

const char* const several_results_source = R"(
#pragma kernary row add_rms_norm(Tensor x, Tensor residual, Tensor weight, Scalar eps) -> (Tensor normed, Tensor sum)
template <class T> auto add_rms_norm(Row<T> row, T x, T residual, T weight, T eps) {
  const T sum = x + residual;
  return results(sum * row.once(rsqrt(row.mean(sum * sum) + eps)) * weight, sum);
}

#pragma kernary elementwise split(Tensor a, Tensor b) -> (Tensor fraction, i32 whole, bool negative)
template <class T> auto split(T a, T b) {
  return results(a + b - floor(a + b), floor(a + b), a + b < 0);
})";

void check_several_results(const Cache& cache, Device device) {
  const auto meta = [&](DType dtype, const Index& sizes, const Index& strides) {
    return TensorMeta(dtype, sizes, {.strides = strides, .device = device});
  };
  check_add_rms_norm(cache, meta(DType::f32, {5, 301}, {301, 1}), false);
  check_add_rms_norm(cache, meta(DType::f32, {5, 301}, {301, 1}), true);
  check_add_rms_norm(cache, meta(DType::bf16, {40, 64}, {64, 1}), false);
  check_add_rms_norm(cache, meta(DType::f64, {21, 37}, {1, 21}), true);
  check_split(cache, meta(DType::f32, {1, 103}, {103, 1}), meta(DType::f32, {1, 103}, {103, 1}));
  check_split(cache, meta(DType::f16, {70, 3}, {3, 1}), meta(DType::f16, {3}, {1}));
  check_split(cache, meta(DType::f32, {50, 45}, {45, 1}), meta(DType::f32, {50, 45}, {1, 50}));
}

}  // namespace kernary::test
