#include "runtime/samples/npy.h"
#include "tests/cuda/every_form.h"
#include "tests/cuda/gpu_test.h"

namespace kernary::test {
namespace {

/// The CPU's results are themselves compared with PyTorch's, in tests/python.
class GpuForms : public GpuTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(GpuForms, AgreeWithTheCpu) {
  const Output on_gpu = kernary({"run", on_cuda(GetParam()), "-o", "gpu.npy"});
  ASSERT_EQ(on_gpu.status, 0) << on_gpu.err;
  if (!compiles_for_cpu()) GTEST_SKIP() << "it ran, but there is no CPU compiler to compare with";
  ASSERT_EQ(kernary({"run", GetParam(), "-o", "cpu.npy"}).status, 0);
  const Tensor expected = read_npy("cpu.npy");
  const Tensor actual = read_npy("gpu.npy");
  ASSERT_EQ(to_string(actual), to_string(expected));
  const bool is_narrow = GetParam().find("f16") != std::string::npos;
  const long double tolerance = is_narrow ? 0x1p-7L : 64 * epsilon_of(expected.dtype());
  for (const Index& index : all_indices(expected.sizes())) {
    const Exact wanted = element(expected, index);
    const long double scale = std::abs(wanted) + (GetParam().starts_with("softmax") ? 0 : 1);
    ASSERT_LE(std::abs(element(actual, index) - wanted), tolerance * scale)
        << ::testing::PrintToString(index);
  }
}

INSTANTIATE_TEST_SUITE_P(Calls, GpuForms, ::testing::ValuesIn(calls_of_every_form()),
                         [](const auto& each) {
                           return each.param.substr(0, each.param.find('(')) + "_" +
                                  std::to_string(each.index);
                         });

using Gpu = GpuTest;

TEST_F(Gpu, AnExistingKernelNeedsOnlyADeclaration) {
  write("reverse.cu", R"(
#include <cuda_fp16.h>
#include <cuda_runtime.h>

template <class T, int WIDTH>
__global__ void __launch_bounds__(128) reverse_rows(T* __restrict__ to, const T* __restrict__ from, float scale) {
  extern __shared__ float row[];
  for (int i = threadIdx.x; i < WIDTH; i += blockDim.x) row[i] = from[blockIdx.x * WIDTH + i];
  __syncthreads();
  for (int i = threadIdx.x; i < WIDTH; i += blockDim.x) to[blockIdx.x * WIDTH + i] = scale * row[WIDTH - 1 - i];
}

#pragma kernary general reverse(T<float>[*B, W] x, float scale) -> T[*B, W] constant(W) pointers(x, out) \
    cuda(reverse_rows<T, W>(out, x, scale)) grid(B) block(128) shared(4 * W)
)");
  const Op reverse = Cache({.kernels = {"reverse.cu"}}).op("reverse");
  EXPECT_THAT(fetched(reverse(on_gpu({1, 2, 3}, DType::f16), 2)), ElementsAre(6, 4, 2));
  // More shared memory than a kernel has without asking.
  std::vector<double> long_row(20000, 1);
  long_row.back() = 7;
  EXPECT_EQ(fetched(reverse(on_gpu(long_row), 0.5)).front(), 3.5);
  EXPECT_THAT([&] { reverse(on_gpu(std::vector<double>(100000)), 1); },
              Fails("400000 bytes of shared memory"));
  EXPECT_THAT([&] { reverse(make_tensor(DType::f32, {1}), 1); },
              Fails("reverse:", "only for CUDA"));
}

TEST_F(Gpu, AForeachCallMaySpanDevicesAndLaunches) {
  std::vector<Tensor> list;
  for (int i = 0; i < 300; ++i)
    list.push_back(i % 50 == 1 && compiles_for_cpu() ? make_tensor(DType::f32, {1.0 * i, 1})
                                                     : on_gpu({1.0 * i, 1}));
  const std::vector<Tensor> doubled = Cache().op("foreach_mul").run_all(list, 2);
  ASSERT_EQ(doubled.size(), list.size());
  for (int i = 0; i < 300; ++i) {
    EXPECT_EQ(doubled[i].device(), list[i].device());
    EXPECT_THAT(fetched(doubled[i]), ElementsAre(2 * i, 2));
  }
}

TEST_F(Gpu, AnIndexOutOfRangeIsThrownAtTheNextSynchronize) {
  const Cache cache;
  const Tensor x = on_gpu({1, 2, 3});
  const Tensor index = on_gpu({1, 1e15}, DType::i64);
  const Tensor picked = cache.op("index_select")(x, 0, index);
  EXPECT_THAT([] { synchronize(Device::cuda()); }, Fails("index_select: an index is out of range"));
  cache.op("index_put")(x, std::array{index}, TensorView(std::array{9.0F}.data(), {}), out(x));
  EXPECT_THAT([] { synchronize(Device::cuda()); }, Fails("index_put: an index is out of range"));
  EXPECT_THAT(fetched(x), ElementsAre(1, 9, 3));
}

TEST_F(Gpu, AMaskTakesItsValuesInTurn) {
  std::vector<double> mask(200);
  mask[3] = mask[64] = mask[199] = 1;
  const Tensor result =
      Cache().op("index_put")(on_gpu(std::vector<double>(200)),
                              std::array{on_gpu(mask, DType::boolean)}, on_gpu({5, 6, 7}));
  mask[3] = 5;
  mask[64] = 6;
  mask[199] = 7;
  EXPECT_EQ(fetched(result), mask);
}

}  // namespace
}  // namespace kernary::test
