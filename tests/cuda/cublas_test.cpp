#include "runtime/backends/cuda/cublas.h"

#include <dlfcn.h>

#include <random>

#include "tests/cuda/gpu_test.h"

#if __has_include(<cublas_api.h>)
#include <cublas_v2.h>
#endif

namespace kernary::test {
namespace {

TEST(Cublas, AgreesWithNvidiasHeader) {
#if __has_include(<cublas_api.h>)
  namespace blas = cuda::blas;
  EXPECT_EQ(blas::f32, CUDA_R_32F);
  EXPECT_EQ(blas::f16, CUDA_R_16F);
  EXPECT_EQ(blas::bf16, CUDA_R_16BF);
  EXPECT_EQ(blas::compute_f32, CUBLAS_COMPUTE_32F);
  EXPECT_EQ(blas::compute_tf32, CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT_EQ(blas::any_algorithm, CUBLAS_GEMM_DEFAULT);
  EXPECT_EQ(blas::no_narrow_partial_sums, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
#else
  GTEST_SKIP() << "this needs the CUDA toolkit's cublas_v2.h";
#endif
}

class GpuCublas : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped()) return;
    if (!is_real()) set_env("KERNARY_CUBLAS", environment("KERNARY_CUDA_DRIVER"));
    if (cuda::gpu(Device::cuda()).cublas() == nullptr) GTEST_SKIP() << "cuBLAS is not installed";
  }

  /// Only the stand-in counts them.
  static void expect_products(int count) {
    if (is_real()) return;
    void* library = ::dlopen(environment("KERNARY_CUBLAS")->c_str(), RTLD_NOW);
    EXPECT_EQ(reinterpret_cast<int (*)()>(::dlsym(library, "standInProducts"))(), count);
  }

  /// Small integers, so that every order of a sum is exact in every dtype.
  Tensor filled(DType dtype, const Index& sizes, const Index& strides) {
    Tensor tensor =
        make_tensor(TensorMeta(dtype, sizes, {.strides = strides, .device = Device::cuda()}));
    for (const Index& at : all_indices(sizes))
      set_element(tensor, at, static_cast<double>(random() % 7) - 3);
    return tensor;
  }

  /// A batch of matrices: dense, transposed, with gaps between rows, or one for all the batch.
  Tensor matrices(DType dtype, std::int64_t count, std::int64_t rows, std::int64_t columns) {
    const std::array<Index, 4> layouts = {Index{rows * columns, columns, 1},
                                          {rows * columns, 1, rows},
                                          {rows * (columns + 3), columns + 3, 1},
                                          {0, columns, 1}};
    return filled(dtype, {count, rows, columns}, layouts.at(random() % layouts.size()));
  }

  static std::vector<double> product(const Tensor& a, const Tensor& b) {
    std::vector<double> sums;
    for (const Index& at : all_indices({a.sizes()[0], a.sizes()[1], b.sizes()[2]})) {
      Exact sum = 0;
      for (std::int64_t k = 0; k < a.sizes()[2]; ++k)
        sum += element(a, {at[0], at[1], k}) * element(b, {at[0], k, at[2]});
      sums.push_back(static_cast<double>(sum.real()));
    }
    return sums;
  }

  std::mt19937 random{7};
};

TEST_F(GpuCublas, MultipliesEveryLayoutAsAPlainLoopDoes) {
  const Op matmul = Cache().op("matmul");
  const auto size = [&] { return static_cast<std::int64_t>(1 + (random() % 3 * 4)); };
  for (int round = 0; round < 12; ++round) {
    const DType dtype = std::array{DType::f32, DType::f16, DType::bf16}.at(round % 3);
    const std::int64_t depth = size();
    const Tensor a = matrices(dtype, 2, size(), depth);
    const Tensor b = matrices(dtype, 2, depth, size());
    SCOPED_TRACE(round);
    EXPECT_EQ(fetched(matmul(cuda::upload(a), cuda::upload(b))), product(a, b));
  }
  expect_products(12);
}

TEST_F(GpuCublas, ServesASymbolicGuardFromABundle) {
  const fs::path shipped = bundle("matmul(f32[N,A,B]@cuda{strides=[*,*,*]}, f32[N,B,C]@cuda)", "b",
                                  {"--target", cuda::gpu(Device::cuda()).target().name()});
  const Op matmul = Cache({.bundles = {shipped}, .on_miss = OnMiss::error}).op("matmul");
  for (const std::int64_t depth : {1, 5, 9}) {
    const Tensor a = matrices(DType::f32, 2, 7, depth);
    const Tensor b = filled(DType::f32, {2, depth, 3}, {depth * 3, 3, 1});
    EXPECT_EQ(fetched(matmul(cuda::upload(a), cuda::upload(b))), product(a, b));
  }
  expect_products(3);
}

TEST_F(GpuCublas, ServesEveryRankAsTheCpuDoes) {
  if (!compiles_for_cpu()) GTEST_SKIP() << "there is no CPU compiler";
  const Cache cache;
  const auto dense = [&](const Index& sizes) {
    std::vector<double> values(all_indices(sizes).size());
    for (double& value : values) value = static_cast<double>(random() % 7) - 3;
    return make_tensor(DType::f32, values);
  };
  const auto shaped = [](const Tensor& flat, const Index& sizes) {
    return TensorView(flat.data(), TensorMeta(DType::f32, sizes, {.device = flat.device()}));
  };
  const std::vector<std::tuple<const char*, Index, Index>> calls = {
      {"matmul", {8}, {4, 8, 5}},
      {"matmul", {2, 3, 8}, {8}},
      {"matmul", {2, 3, 8}, {8, 5}},
      {"matmul", {3, 8}, {2, 8, 5}},
      {"matmul", {2, 2, 3, 8}, {2, 2, 8, 5}},
      {"linear", {2, 3, 8}, {5, 8}},
      {"linear", {3, 8}, {8}}};
  for (const auto& [name, left, right] : calls) {
    const Tensor a = dense(left);
    const Tensor b = dense(right);
    const Tensor gpu_a = on_gpu(values_of(a));
    const Tensor gpu_b = on_gpu(values_of(b));
    EXPECT_EQ(fetched(cache.op(name)(shaped(gpu_a, left), shaped(gpu_b, right))),
              values_of(cache.op(name)(shaped(a, left), shaped(b, right))));
  }
  expect_products(static_cast<int>(calls.size()));
}

TEST_F(GpuCublas, LeavesToTheOwnKernelWhatItCannotTake) {
  const Op matmul = Cache().op("matmul");
  for (const auto& [dtype, step] : {std::pair(DType::f32, 2), std::pair(DType::i32, 1)}) {
    const Tensor a = filled(dtype, {1, 6, 5}, {60, 10, step});
    const Tensor b = filled(dtype, {1, 5, 3}, {15, 3, 1});
    EXPECT_EQ(fetched(matmul(cuda::upload(a), cuda::upload(b))), product(a, b));
  }
  expect_products(0);
}

TEST_F(GpuCublas, RoundsOnceAfterTheBias) {
  const Op linear = Cache().op("linear");
  // f16 has no 2049, so a product that was stored first would give 1.
  const Tensor weight = filled(DType::f16, {1, 2}, {2, 1});
  set_element(weight, {0, 0}, 2048);
  set_element(weight, {0, 1}, 1);
  EXPECT_THAT(fetched(linear(on_gpu({1, 1}, DType::f16), cuda::upload(weight),
                             on_gpu({-2047}, DType::f16))),
              ElementsAre(2));
  expect_products(1);
}

TEST_F(GpuCublas, KeepsAllOfF32UnlessTf32IsAllowed) {
  const double fine = 1 + 0x1p-20;
  const auto dot = [&] { return fetched(Cache().op("matmul")(on_gpu({fine, 0}), on_gpu({1, 1}))); };
  EXPECT_THAT(dot(), ElementsAre(fine));
  if (is_real()) return;  // The real one may choose not to use it.
  set_env("KERNARY_CUDA_TF32", "1");
  EXPECT_THAT(dot(), ElementsAre(1));
}

TEST_F(GpuCublas, IsReplayedInAGraphThatFollowsItsArguments) {
  write("g.kgraph", R"(
#pragma kernary graph g(f32[N] x, f32[4] w) -> y
{
  square = reshape(w, [2, 2])
  hidden = relu(linear(reshape(x, [-1, 2]), square))
  y = matmul(cumsum(hidden, 1), square)
}
)");
  const Op g = Cache({.kernels = {"g.kgraph"}}).op("g");
  const StreamGuard guard(new_stream());
  const Tensor w = on_gpu({1, 2, -3, 4});
  std::vector<Tensor> inputs;
  std::vector<Tensor> results;
  for (int i = 1; i <= 6; ++i) inputs.push_back(on_gpu({1.0 * i, 1, 0, 1}));
  for (const Tensor& x : inputs) {
    if (results.size() == 2) set_env("STAND_IN_FAIL", "cuLaunchKernel 1");
    results.push_back(g(x, w));
  }
  for (int i = 1; i <= 6; ++i) {
    const double first = i + 2;
    const double second = first + std::max(4 - (3 * i), 0);
    EXPECT_THAT(fetched(results[i - 1]),
                ElementsAre(first - (3 * second), (2 * first) + (4 * second), -16, 28));
  }
}

TEST_F(StandInTest, ACublasThatIsNamedAndMissingIsAnError) {
  set_env("KERNARY_CUBLAS", "no-such-cublas.so");
  EXPECT_THAT([] { Cache().op("matmul")(on_gpu({1, 2}), on_gpu({3, 4})); },
              Fails("cuBLAS cannot be loaded: no-such-cublas.so"));
}

}  // namespace
}  // namespace kernary::test
