#include <cmath>

#include "tests/cuda/gpu_test.h"
#include "tests/support/row_layouts.h"
#include "tests/support/several_results.h"

namespace kernary::test {
namespace {

class GpuRows : public GpuTest {};

TEST_F(GpuRows, BodiesMayReturnSeveralResults) {
  write("ops.cpp", several_results_source);
  check_several_results(Cache({.kernels = {"ops.cpp"}}), Device::cuda());
}

TEST_F(GpuRows, AVeryLongRowIsSharedAmongBlocksWithAnyNumberOfPasses) {
  write("ops.cpp", R"(
#pragma kernary row ranks(Tensor x)
template <class T> T ranks(Row<T> row, T x) {
  const T running = row.cumsum(x - row.min(x));
  return running + row.max(running) + row.sum(x) + row.index();
})");
  constexpr std::int64_t length = 70001;
  std::vector<double> x;
  std::vector<double> running;
  for (std::int64_t i = 0; i < length; ++i) {
    x.push_back(static_cast<double>(i * i % 17));
    running.push_back(x.back() + (i == 0 ? 0 : running.back()));
  }
  const Cache cache({.kernels = {"ops.cpp"}});
  EXPECT_TRUE(fetched(cache.op("cumsum")(on_gpu(x), 0)) == running);
  // This one has more stages than there are launches. Its minimum is 0.
  std::vector<double> ranks;
  for (std::int64_t i = 0; i < length; ++i) {
    ranks.push_back(running[i] + (2 * running.back()) + static_cast<double>(i));
  }
  EXPECT_TRUE(fetched(cache.op("ranks")(on_gpu(x, DType::i64))) == ranks);

  long double total = 0;
  for (const double each : x) total += std::exp(each - 16.0L);
  const Tensor in_place = on_gpu(x);
  cache.op("softmax")(in_place, 0, out(in_place));
  const std::vector<double> softmax = fetched(in_place);
  for (std::int64_t i = 0; i < length; ++i) {
    ASSERT_NEAR(softmax[i] * total / std::exp(x[i] - 16.0L), 1, 1e-6) << i;
  }
}

class GpuSameBits : public GpuTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(GpuSameBits, InAnyBatchAndLayoutFromTheJitOrABundle) {
  const std::string& op = GetParam();
  write("ops.cpp", centred_scan_source);
  const fs::path symbolic =
      bundle(symbolic_row_guards(op, DType::f32, Device::cuda()), "b",
             {"--kernels", "ops.cpp", "--target", cuda::gpu(Device::cuda()).target().name()});
  const std::vector caches = {
      Cache({.kernels = {"ops.cpp"}}),
      Cache({.dir = "empty", .bundles = {symbolic}, .on_miss = OnMiss::error})};
  std::mt19937 random(13);
  for (const Index& sizes : {Index{41, 5}, Index{19, 300}, Index{9, 1100}, Index{2, 33001}}) {
    check_rows_keep_their_bits(random, caches, op,
                               TensorMeta(DType::f32, sizes, {.device = Device::cuda()}));
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, GpuSameBits, ::testing::Values("sum", "softmax", "centred_scan"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace kernary::test
