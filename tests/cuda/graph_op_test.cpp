#include "tests/cuda/gpu_test.h"

namespace kernary::test {
namespace {

using GpuGraphs = GpuTest;

TEST_F(GpuGraphs, RunFromABundleWithWeightsViewsAndAChangedArgument) {
  const std::string header = R"({"w":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]}})";
  const std::array<float, 4> weights = {1, 2, -3, 4};
  write("w.safetensors", static_cast<char>(header.size()) + std::string(7, '\0') + header +
                             std::string(reinterpret_cast<const char*>(weights.data()), 16));
  write("g.kgraph", R"(
#pragma kernary graph g(f32[N] x, f32![N] total) -> y weights("w.safetensors")
{
  rows = reshape(x, [-1, 2])
  hidden = add(relu(linear(rows, weight("w"))), rows)
  add(total, reshape(hidden, [N]), out=total)
  y = neg(sum(mul(cumsum(mul(hidden, 2), 1), 0.5), dim=[0]))
}
)");
  const fs::path shipped =
      bundle("g(f32[N]@cuda, f32[N]@cuda)", "g.kbundle",
             {"--kernels", "g.kgraph", "--target", cuda::gpu(Device::cuda()).target().name()});
  fs::remove("w.safetensors");
  const Op g = Cache({.bundles = {shipped}, .on_miss = OnMiss::error}).op("g");
  const Tensor total = on_gpu({1, 1, 1, 1});
  // hidden is [[6, 7], [4, 0]].
  EXPECT_THAT(fetched(g(on_gpu({1, 2, 2, 0}), total)), ElementsAre(-10, -17));
  EXPECT_THAT(fetched(total), ElementsAre(7, 8, 5, 1));
  EXPECT_THAT([&] { g(on_gpu({1, 2, 3}), on_gpu({0, 0, 0})); }, Fails("reshape"));
}

}  // namespace
}  // namespace kernary::test
