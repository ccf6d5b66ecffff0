#include "runtime/dispatch/host.h"

#include <kernary/current_stream.h>

#include <algorithm>
#include <limits>

#include "cache/base/environment.h"
#include "cache/base/fork.h"
#include "cache/base/text.h"
#include "runtime/backends/cpu/memory.h"
#include "runtime/backends/cpu/thread_pool.h"
#include "runtime/backends/cuda/gpu.h"

namespace kernary {
namespace {

int thread_limit(int asked) {
  if (asked < 0) fail("CacheOptions::threads is {}, which is negative", asked);
  const std::int64_t limit = asked > 0 ? asked : std::numeric_limits<int>::max();
  return static_cast<int>(
      std::min(limit, positive_environment("KERNARY_NUM_THREADS").value_or(limit)));
}

}  // namespace

Host::Host(const CacheOptions& options)
    : allocator_(options.allocator),
      parallel_for_(options.parallel_for),
      threads_(thread_limit(options.threads)) {
  // Made now, so that a bad setting is refused here and not by some later call.
  const ForkShield shield;
  cpu::block_pool();
}

std::shared_ptr<void> Host::allocate(std::size_t bytes, Device device) const {
  if (bytes == 0 || device.type == DeviceType::meta) return nullptr;
  if (!allocator_ && device.type == DeviceType::cpu) return cpu::allocate(bytes);
  if (!allocator_) return cuda::gpu(device).allocate(bytes, CudaStream(current_stream(device)));
  std::shared_ptr<void> memory = allocator_(bytes, device);
  if (!memory) fail("the host's allocator returned null for {} bytes", bytes);
  return memory;
}

void Host::run_in_parallel(KernaryKernel kernel, const KernaryOperand* operands,
                           const std::int64_t* integers, std::int64_t units,
                           std::int64_t grain) const {
  const auto run_range = [=](std::int64_t begin, std::int64_t end) {
    if (begin < end) kernel(operands, integers, begin, end);
  };
  const cpu::Work work = std::cref(run_range);  // By reference, so that nothing is allocated.
  if (parallel_for_) {
    parallel_for_(units, grain, work);
  } else {
    cpu::run_on_pool(units, grain, threads_, work);
  }
}

}  // namespace kernary
