#include "tests/support/row_layouts.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>

#include "runtime/backends/cuda/transfer.h"

namespace kernary::test {
namespace {

/// The bytes of one row of a result, which has one dimension or two.
std::string bytes_of_row(const Tensor& result, std::int64_t row) {
  const auto size = static_cast<std::int64_t>(size_of(result.dtype()));
  const char* start = static_cast<const char*>(result.data()) + (row * result.strides()[0] * size);
  if (result.rank() == 1) return {start, start + size};
  std::string bytes;
  for (std::int64_t i = 0; i < result.sizes()[1]; ++i) {
    bytes.append(start + (i * result.strides()[1] * size), size);
  }
  return bytes;
}

/// Some of the rows of a contiguous batch, with other strides.
Tensor laid_out(const Tensor& batch, std::int64_t first, std::int64_t rows, const Index& strides) {
  const auto size = static_cast<std::int64_t>(size_of(batch.dtype()));
  const std::int64_t length = batch.sizes()[1];
  const Tensor copy = make_tensor(
      TensorMeta(batch.dtype(), {rows, length}, {.strides = strides, .device = batch.device()}));
  const char* from = static_cast<const char*>(batch.data()) + (first * length * size);
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t i = 0; i < length; ++i, from += size) {
      const std::int64_t offset = (row * strides[0]) + (i * strides[1]);
      std::copy_n(from, size, static_cast<char*>(copy.data()) + (offset * size));
    }
  }
  return cuda::upload(copy);
}

}  // namespace

const char* const centred_scan_source = R"(
#pragma kernary row centred_scan(Tensor x, int dim)
template <class T> T centred_scan(Row<T> row, T x) {
  const T running = row.cumsum(x - row.mean(x));
  return running / row.sum(running * running + 1);
})";

std::string symbolic_row_guards(const std::string& op, DType dtype, Device device) {
  return fmt::format("{0}({1}[M,N]@{2}, 1)\n{0}({1}[M,N]@{2}{{strides=*}}, 1)\n", op,
                     to_string(dtype), device.type == DeviceType::cuda ? "cuda" : "cpu");
}

void check_rows_keep_their_bits(std::mt19937& random, const std::vector<Cache>& caches,
                                const std::string& op, const TensorMeta& meta) {
  const std::int64_t rows = meta.sizes()[0];
  const std::int64_t length = meta.sizes()[1];
  const Tensor batch = make_tensor(meta);
  // Magnitudes differ, so that another order of addition rounds differently.
  std::normal_distribution<double> normal;
  Index at = {0, 0};
  for (at[0] = 0; at[0] < rows; ++at[0]) {
    for (at[1] = 0; at[1] < length; ++at[1]) {
      set_element(batch, at, {normal(random) * std::exp(normal(random)), normal(random)});
    }
  }
  const auto run = [&](const Cache& cache, const Tensor& x) {
    return cuda::download(cache.op(op)(x, 1));
  };
  std::vector<std::pair<std::int64_t, std::string>> alone;
  for (const std::int64_t row : {std::int64_t{0}, rows / 3, rows / 2, rows - 1}) {
    alone.emplace_back(row,
                       bytes_of_row(run(caches.front(), laid_out(batch, row, 1, {length, 1})), 0));
  }
  for (const Index& strides :
       {Index{length, 1}, Index{1, rows}, Index{1, rows + 3}, Index{(2 * length) + 1, -2}}) {
    const Tensor x = laid_out(batch, 0, rows, strides);
    for (std::size_t i = 0; i < caches.size(); ++i) {
      const Tensor result = run(caches[i], x);
      for (const auto& [row, bytes] : alone) {
        ASSERT_TRUE(bytes_of_row(result, row) == bytes)
            << op << " of " << to_string(x) << ": row " << row << " under cache " << i;
      }
    }
  }
}

}  // namespace kernary::test
