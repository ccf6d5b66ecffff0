#include "runtime/backends/cuda/api.h"

#include <unordered_set>

#include "tests/support/sandbox.h"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

namespace kernary::test {
namespace {

TEST(CudaApi, AgreesWithNvidiasHeader) {
#if __has_include(<cuda.h>)
  EXPECT_EQ(cuda::attribute_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(cuda::attribute_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(cuda::attribute_has_pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  EXPECT_EQ(cuda::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cuda::stream_non_blocking, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(cuda::event_without_timing, CU_EVENT_DISABLE_TIMING);
  EXPECT_EQ(cuda::pool_release_threshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  EXPECT_EQ(cuda::capture_relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_EQ(cuda::host_portable_and_mapped, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  const auto properties = std::bit_cast<CUmemPoolProps>(cuda::PoolProperties{.device = 7});
  EXPECT_EQ(properties.allocType, CU_MEM_ALLOCATION_TYPE_PINNED);
  EXPECT_EQ(properties.location.type, CU_MEM_LOCATION_TYPE_DEVICE);
  EXPECT_EQ(properties.location.id, 7);
  using Node = CUDA_KERNEL_NODE_PARAMS_v1;
  EXPECT_EQ(sizeof(cuda::KernelNode), sizeof(Node));
  EXPECT_EQ(offsetof(cuda::KernelNode, threads), offsetof(Node, blockDimX));
  EXPECT_EQ(offsetof(cuda::KernelNode, shared_bytes), offsetof(Node, sharedMemBytes));
  EXPECT_EQ(offsetof(cuda::KernelNode, parameters), offsetof(Node, kernelParams));
#else
  GTEST_SKIP() << "this needs the CUDA toolkit's cuda.h";
#endif
}

TEST(Streams, AreValuesThatPackWithoutLoss) {
  std::unordered_set<Stream> distinct;
  for (const Device device :
       {Device::cpu(), Device::meta(), Device::cuda(0), Device::cuda(32767)}) {
    for (const std::int64_t id : {std::int64_t{0}, std::int64_t{2}, INT64_MIN, INT64_MAX}) {
      const Stream stream(device, id);
      EXPECT_EQ(Stream::unpack(stream.pack()), stream);
      distinct.insert(stream);
    }
  }
  EXPECT_EQ(distinct.size(), 16);
  EXPECT_EQ(to_string(Stream::unpack({5, 1, 1})), "stream 5 on cuda:1");
  EXPECT_THAT([] { Stream::unpack({0, 0, 13}); }, Fails("device type 13"));
}

TEST(Streams, ACudaStreamWrapsAHandleAndNoOtherDevicesStream) {
  int foreign = 0;
  EXPECT_EQ(CudaStream::wrap(&foreign, 1).handle(), &foreign);
  EXPECT_THAT([] { CudaStream(Stream(Device::cpu())); }, Fails("not a CUDA stream"));
  EXPECT_THAT([] { CudaStream(Stream::unpack({35, 0, 1})); }, Fails("no CUDA handle"));
}

TEST(Streams, GuardsNestAndEachDeviceHasItsOwn) {
  const Stream first(Device::cuda(0), 8);
  const Stream second(Device::cuda(1), 16);
  const StreamGuard outer(first);
  {
    const StreamGuard other(second);
    EXPECT_EQ(current_stream(Device::cuda(0)), first);
    const StreamGuard inner(Stream(Device::cuda(0), 24));
    EXPECT_EQ(current_stream(Device::cuda(0)).id(), 24);
    EXPECT_EQ(current_stream(Device::cuda(1)), second);
  }
  EXPECT_EQ(current_stream(Device::cuda(0)), first);
  EXPECT_EQ(current_stream(Device::cuda(1)).id(), 0);
}

}  // namespace
}  // namespace kernary::test
