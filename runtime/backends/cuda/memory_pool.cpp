#include "runtime/backends/cuda/memory_pool.h"

#include "runtime/backends/cuda/relaxed_capture.h"

namespace kernary::cuda {
namespace {

/// Freed memory up to this much stays in the pool, so that a synchronisation does not make the next
/// allocation go to the system.
constexpr std::uint64_t bytes_kept = std::uint64_t{1} << 30;

/// Asking about the default stream fails while a stream that it waits for is capturing.
bool is_capturing(Handle stream) {
  int status = 0;
  return !api().capture_status.unchecked(stream, &status) || status != 0;
}

}  // namespace

MemoryPool::Block MemoryPool::allocate(int device, std::size_t bytes, Handle stream) {
  const RelaxedCapture relaxed;
  const std::scoped_lock lock(mutex_);
  if (pool_ == nullptr) {
    const PoolProperties properties{.device = device};
    std::uint64_t kept = bytes_kept;
    api().create_pool(&pool_, &properties);
    api().set_pool_attribute(pool_, pool_release_threshold, &kept);
  }
  Block block{nullptr, stream, is_capturing(stream)};
  api().allocate(&block.address, bytes, pool_, stream);
  return block;
}

void MemoryPool::release(Block block) {
  const RelaxedCapture relaxed;
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(block);
  std::erase_if(waiting_, [](const Block& each) {
    if (!each.belongs_to_graph && is_capturing(each.stream)) return false;
    api().release.unchecked(each.address, each.stream);
    return true;
  });
}

}  // namespace kernary::cuda
