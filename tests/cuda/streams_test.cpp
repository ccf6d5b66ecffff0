// What happens to memory and to bad data as streams come and go.

#include <thread>

#include "tests/cuda/gpu_test.h"

namespace kernary::test {
namespace {

class StandInStreams : public StandInTest {
 protected:
  /// Behind Kernary's back, as a host with its own CUDA code does.
  static void wait_in_driver(CudaStream stream) {
    const cuda::Gpu::Scope scope(cuda::gpu(stream.device()));
    cuda::api().synchronize_stream(stream.handle());
  }
  static void destroy(CudaStream stream) { cuda::api().destroy_stream(stream.handle()); }
};

TEST_F(StandInStreams, BadDataSurfacesAtTheNextCallOnItsStreamAndOnlyOnce) {
  const Cache cache;
  const Op neg = cache.op("neg");
  const Tensor x = on_gpu({7}, DType::i32);
  const CudaStream stream = new_stream();
  cache.op("remainder")(x, 0, stream);
  wait_in_driver(stream);
  neg(x);
  EXPECT_THAT([&] { neg(x, out(x), stream); }, Fails("remainder: integer division by zero"));
  neg(x, out(x), stream);
  synchronize(stream);
  EXPECT_THAT(fetched(x), ElementsAre(-7));
}

TEST_F(StandInStreams, StatusWordsAreReusedAndNoErrorIsLost) {
  cuda::Gpu& gpu = cuda::gpu(Device::cuda());
  const cuda::Gpu::Scope scope(gpu);
  cuda::StatusWords& words = gpu.status_words();
  const auto& errors = words.intern({"op", {"first", "second"}});
  const auto word_for = [&](CudaStream stream) {
    return cuda::StatusWords::Lease(words, stream.handle(), errors, 1).address();
  };
  const CudaStream failed = new_stream();
  *word_for(failed) = 1;
  const std::size_t before = live_bytes();
  for (int request = 0; request < 40'000; ++request) {
    const CudaStream stream = new_stream();
    ASSERT_EQ(*word_for(stream), 0);
    if (request % 2 == 0) synchronize(stream);
    destroy(stream);
  }
  EXPECT_EQ(live_bytes(), before);
  EXPECT_THAT([&] { synchronize(failed); }, Fails("op: second"));
}

TEST_F(StandInStreams, AResultMayOutliveItsStreamAndIsFreedInTheEnd) {
  const Op neg = Cache().op("neg");
  const Tensor x = on_gpu({1, 2});
  const Tensor copy = on_gpu({0, 0});
  const CudaStream stream = new_stream();
  {
    const StreamGuard guard(stream);
    const Tensor result = neg(x);
    neg(result, out(copy));
    destroy(stream);
  }
  synchronize(Device::cuda());
  EXPECT_THAT(fetched(copy), ElementsAre(1, 2));

  constexpr std::size_t large = std::size_t{300} << 20;
  for (int request = 0; request < 10; ++request) {
    const CudaStream brief = new_stream();
    const auto memory = cuda::gpu(Device::cuda()).allocate(large, brief);
    wait_in_driver(brief);
    destroy(brief);
  }
  EXPECT_LT(live_bytes(), std::size_t{1} << 30);
}

TEST_F(StandInStreams, AResultIsNotFreedWhileAnotherStreamMayReadIt) {
  const Op neg = Cache().op("neg");
  const Tensor y = on_gpu({0});
  const CudaStream reader = new_stream();
  {
    const Tensor x = neg(on_gpu({1, 2}));
    wait_for(reader, Stream(Device::cuda()));
    neg(TensorView(x.data<float>() + 1, {1}, {.device = Device::cuda()}), out(y), reader);
  }
  synchronize(Stream(Device::cuda()));
  synchronize(reader);
  EXPECT_THAT(fetched(y), ElementsAre(2));
}

TEST_F(StandInStreams, ThePerThreadStreamHasResultsAndWorkspaces) {
  const Cache cache;
  const Tensor ones = on_gpu(std::vector<double>(40'000, 1));
  std::optional<Tensor> total;
  std::thread([&] {
    const StreamGuard guard(Stream(Device::cuda(), 2));
    total = cache.op("sum")(cache.op("neg")(ones));
  }).join();
  synchronize(Device::cuda());
  EXPECT_THAT(fetched(*total), ElementsAre(-40'000));
}

TEST_F(StandInStreams, OneCanWaitForAnother) {
  const Op add = Cache().op("add");
  const Tensor x = on_gpu({1});
  const CudaStream first = new_stream();
  add(x, x, out(x), first);
  wait_for(Stream(Device::cuda()), first);
  add(x, x, out(x), first);
  EXPECT_THAT(fetched(x), ElementsAre(2));
  synchronize(first);
}

TEST_F(StandInStreams, ADeviceWithNoPoolsReusesMemoryOnlyOnItsOwnStream) {
  const cuda::Gpu::Scope scope(cuda::gpu(Device::cuda()));
  set_env("STAND_IN_NO_POOLS", "1");
  cuda::MemoryPool pool(0, false);
  const cuda::Handle stream = new_stream().handle();
  const auto block = pool.allocate(1000, stream);
  pool.release(block);
  EXPECT_NE(pool.allocate(1000, nullptr).address, block.address);
  EXPECT_EQ(pool.allocate(990, stream).address, block.address);
  EXPECT_NE(pool.allocate(990, stream).address, block.address);

  const Output output = kernary({"run", "neg(f32[2]@cuda)"});
  EXPECT_EQ(output.status, 0) << output.err;
}

}  // namespace
}  // namespace kernary::test
