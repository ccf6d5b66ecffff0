#include "runtime/dispatch/host.h"

#include <kernary/current_stream.h>

#include <algorithm>
#include <limits>

#include "cache/base/environment.h"
#include "cache/base/fork.h"
#include "cache/base/text.h"
#include "runtime/backends/cpu/memory.h"
#include "runtime/backends/cuda/gpu.h"
#include "runtime/dispatch/call_timer.h"

namespace kernary {
namespace {

/// OpenMP's variable is other libraries' too, so a value that it cannot use is no error here.
std::optional<std::int64_t> openmp_threads() {
  const std::string text = environment("OMP_NUM_THREADS").value_or("");
  const std::vector<std::string_view> levels = split(text, ',');
  const auto count = levels.empty() ? std::nullopt : parse_integer(levels.front());
  return count > 0 ? count : std::nullopt;
}

int thread_limit(int asked) {
  if (asked < 0) fail("CacheOptions::threads is {}, which is negative", asked);
  std::optional<std::int64_t> cap = positive_environment("KERNARY_NUM_THREADS");
  if (!cap && asked == 0) cap = openmp_threads();
  const std::int64_t limit = asked > 0 ? asked : std::numeric_limits<int>::max();
  return static_cast<int>(std::min(limit, cap.value_or(limit)));
}

}  // namespace

Host::Host(const CacheOptions& options)
    : allocator_(options.allocator),
      parallel_for_(options.parallel_for),
      max_threads_(thread_limit(options.threads)) {
  // Made now, so that a bad setting is refused here and not by some later call.
  const ForkShield shield;
  cpu::block_pool();
  CallTimer::start_if_environment_asks();
}

std::shared_ptr<void> Host::allocate(std::size_t bytes, Device device,
                                     const Allocator& preferred) const {
  if (bytes == 0 || device.type == DeviceType::meta) return nullptr;
  const Allocator& allocator = preferred ? preferred : allocator_;
  if (!allocator && device.type == DeviceType::cpu) return cpu::allocate(bytes);
  if (!allocator) return cuda::gpu(device).allocate(bytes, CudaStream(current_stream(device)));
  std::shared_ptr<void> memory = allocator(bytes, device);
  if (!memory) {
    fail(ErrorCode::out_of_memory, "the host's allocator returned null for {} bytes", bytes);
  }
  return memory;
}

}  // namespace kernary
