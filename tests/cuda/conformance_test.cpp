#include "runtime/samples/npy.h"
#include "tests/cuda/gpu_test.h"
#include "tests/support/random_calls.h"

namespace kernary::test {
namespace {

class GpuRandomCalls : public GpuTest, public ::testing::WithParamInterface<int> {};

TEST_P(GpuRandomCalls, AgreeWithAPlainLoop) {
  std::mt19937 random(GetParam());
  const Cache cache;
  for (int round = 0; round < (is_real() ? 200 : 30) && !HasFailure(); ++round) {
    const RandomCall call = random_call(random, Device::cuda());
    // All of a call's tensors may happen to be 0-dim ones on the CPU.
    const bool is_on_gpu =
        cache.op(call.op).explain(call.arguments()).outputs[0].device() == Device::cuda();
    if (is_on_gpu || compiles_for_cpu()) check_against_reference(cache, call);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, GpuRandomCalls, ::testing::Values(1, 2));

using Gpu = GpuTest;

RandomCall difference(DType dtype, const Index& sizes, const Index& strides,
                      std::size_t offset = 0) {
  RandomCall call{.op = "sub", .sizes = sizes, .common = dtype, .result = dtype};
  for (int count = 0; const Index& own : {Index(), strides}) {
    const Tensor input =
        make_tensor(TensorMeta(dtype, sizes, {.strides = own, .device = Device::cuda()}),
                    offset * size_of(dtype));
    for (const Index& index : all_indices(sizes)) set_element(input, index, ++count * 37 % 101);
    call.operands.emplace_back(input);
  }
  return call;
}

TEST_F(Gpu, OneKernelServesEveryAlignmentAndLength) {
  const Cache cache;
  for (std::size_t offset = 0; offset < 8; ++offset) {
    for (const std::int64_t length : {1, 7, 8, 9, 2049})
      check_against_reference(cache, difference(DType::f16, {length}, {}, offset));
  }
  EXPECT_EQ(cache.stats().compiles, 1);
}

// The stand-in fails a kernel that touches a byte outside an allocation.
TEST_F(Gpu, ANarrowAtomicStaysInsideItsTensor) {
  const Op index_put = Cache().op("index_put");
  const Tensor index = on_gpu({6, 4, 6, 0, 5, 3, 6}, DType::i64);
  for (const DType dtype : {DType::i8, DType::u16, DType::f16}) {
    const Tensor ones = on_gpu(std::vector<double>(7, 1), dtype);
    EXPECT_THAT(fetched(index_put(ones, std::vector<TensorView>{index}, ones, true)),
                ElementsAre(2, 1, 1, 2, 2, 2, 4));
  }
}

TEST_F(Gpu, ConvertsAsTheCpuDoes) {
  const Op copy = Cache().op("copy");
  const Tensor x = on_gpu({-1, 300.7, 0.3, 1e9});
  const auto through = [&](DType dtype) {
    return fetched(copy(copy(x, arg("dtype", dtype)), arg("dtype", DType::f64)));
  };
  EXPECT_THAT(through(DType::u8), ElementsAre(255, 44, 0, 0));
  EXPECT_THAT(through(DType::u32), ElementsAre(UINT32_MAX, 300, 0, 1e9));
  EXPECT_THAT(through(DType::f8e4m3), ElementsAre(-1, 288, 0.3125, 448));
  EXPECT_THAT(through(DType::f8e5m2), ElementsAre(-1, 320, 0.3125, INFINITY));
}

TEST_F(Gpu, TilesTransposedInputs) {
  const Cache cache;
  for (const DType dtype : {DType::i8, DType::f32, DType::c128}) {
    check_against_reference(cache, difference(dtype, {3, 45, 70}, {3150, 1, 45}));
  }
  EXPECT_THAT(
      kernary({"show", "sub(f32[3,45,70]@cuda, f32[3,45,70]@cuda{strides=[3150,1,45]})"}).out,
      HasSubstr("tiles<i32, 3>"));
}

TEST_F(Gpu, ASymbolicGuardServesSizesFromZeroAndOffsetsPast32Bits) {
  const std::string target = cuda::gpu(Device::cuda()).target().name();
  const Cache cache({.bundles = {bundle("sub(i8[A,B]@cuda, i8[A,B]@cuda{strides=[*,1]})", "b",
                                        {"--target", target})},
                     .on_miss = OnMiss::error});
  for (const std::int64_t size : {0, 1, 2, 17})
    check_against_reference(cache, difference(DType::i8, {size, size}, {20, 1}));

  constexpr std::int64_t far = (std::int64_t{1} << 31) + 1;
  const cuda::Gpu& gpu = cuda::gpu(Device::cuda());
  const CudaStream stream = CudaStream::wrap(nullptr, 0);
  const auto memory = gpu.allocate(2 * far + 2, stream);
  for (std::int8_t row = 0; row < 3; ++row) {
    const std::array<std::int8_t, 2> values = {row, static_cast<std::int8_t>(10 * row)};
    gpu.copy_to_device(static_cast<char*>(memory.get()) + (row * far), values.data(), 2, stream);
  }
  const Tensor ones = on_gpu({1, 1, 1, 1, 1, 1}, DType::i8);
  const TensorView spread(
      memory.get(), TensorMeta(DType::i8, {3, 2}, {.strides = {far, 1}, .device = Device::cuda()}));
  EXPECT_THAT(
      fetched(cache.op("sub")(
          TensorView(ones.data<std::int8_t>(), {3, 2}, {.device = Device::cuda()}), spread)),
      ElementsAre(1, 1, 0, -9, -1, -19));
}

TEST_F(Gpu, ReadsA0DimCpuTensorWhenTheCallIsMade) {
  std::complex<double> factor(0, 2);
  const Tensor x = on_gpu({3}, DType::c128);
  const Tensor product = Cache().op("mul")(x, TensorView(&factor, {}));
  factor = 0;
  EXPECT_EQ(element(cuda::download(product), {0}), Exact(0, 6));
}

TEST_F(Gpu, RaisesBadDataAtTheNextSynchronize) {
  const Op div = Cache().op("div");
  const CudaStream stream = new_stream();
  const Tensor x = on_gpu({7, 9, 11}, DType::i32);
  const Tensor quotient = div(x, 0, arg("rounding_mode", "floor"), stream);
  synchronize(Stream(Device::cuda()));
  EXPECT_THAT([&] { synchronize(stream); }, Fails("div: integer division by zero"));
  // The spare lane of these three elements must not be taken for a zero.
  EXPECT_THAT(fetched(div(x, x, arg("rounding_mode", "floor"))), ElementsAre(1, 1, 1));
  synchronize(Device::cuda());
}

TEST_F(Gpu, RefusesOverlapAndAMisalignedAddressBeforeLaunching) {
  const Op neg = Cache().op("neg");
  const Tensor x = on_gpu({1, 2, 3});
  const TensorMeta two(DType::f32, {2}, {.device = Device::cuda()});
  auto* bytes = static_cast<char*>(x.data());
  EXPECT_THAT([&] { neg(TensorView(bytes, two), out(TensorView(bytes + 4, two))); },
              Fails("partly overlaps"));
  EXPECT_THAT([&] { neg(TensorView(bytes + 1, two)); }, Fails("multiple of its 4-byte elements"));
  EXPECT_THAT(fetched(x), ElementsAre(1, 2, 3));
}

TEST_F(Gpu, AGraphCapturesPreloadedBoundAndMissedCalls) {
  const Cache cache;
  cache.preload("add(f32[2]@cuda, int, out=f32[2]@cuda)");
  const Tensor x = on_gpu({1, 2});
  const Launcher twice = cache.op("mul").bind(x, 2, out(x));
  const CudaStream stream = new_stream();
  const StreamGuard guard(stream);
  const cuda::Gpu::Scope scope(cuda::gpu(Device::cuda()));

  std::optional<Tensor> from_warm_up = on_gpu({0});
  cuda::Function<cuda::Handle, int>("cuStreamBeginCapture", 10010)(stream.handle(), 0);
  from_warm_up.reset();
  cache.op("add")(x, 1, out(x));
  twice(x.data(), 2, x.data());
  cache.op("neg")(x, out(x));
  cuda::Handle graph = nullptr;
  cuda::Function<cuda::Handle, cuda::Handle*>("cuStreamEndCapture", 10000)(stream.handle(), &graph);
  EXPECT_THAT(fetched(x), ElementsAre(1, 2));

  cuda::Handle runnable = nullptr;
  cuda::Function<cuda::Handle*, cuda::Handle, std::uint64_t>("cuGraphInstantiateWithFlags", 11040)(
      &runnable, graph, 0);
  for (int replay = 0; replay < 2; ++replay) {
    cuda::Function<cuda::Handle, cuda::Handle>("cuGraphLaunch", 10000)(runnable, stream.handle());
  }
  EXPECT_THAT(fetched(x), ElementsAre(6, 10));
}

TEST_F(Gpu, TheHostsAllocatorSeesTheStreamOfTheCall) {
  const CudaStream stream = new_stream();
  const Cache cache({.allocator = [&](std::size_t bytes, Device device) {
    EXPECT_EQ(current_stream(device), stream);
    return cuda::gpu(device).allocate(bytes, stream);
  }});
  const Tensor x = on_gpu({1});
  const Tensor result = cache.op("neg")(stream, x);
  synchronize(stream);
  EXPECT_THAT(fetched(result), ElementsAre(-1));
}

TEST_F(Gpu, TheCommandCopiesFilesToTheDeviceAndBack) {
  fs::copy(data_path("npy"), ".");
  write("f.cu",
        "#include \"k.h\"\n#pragma kernary elementwise f(Tensor x, Tensor y)\n"
        "template <class T> __device__ T f(T x, T y) { return k * x + std::sqrt(y * y); }");
  write("k.h", "#pragma once\nconstexpr int k = 10;");
  const Output output =
      kernary({"run", "f(f32.npy@cuda, f64_fortran.npy@cuda)", "--kernels", "f.cu", "-o", "c.npy"});
  ASSERT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(values_of(read_npy("c.npy")), ElementsAre(11, 22, 33, 44, 55, 66));
}

}  // namespace
}  // namespace kernary::test
