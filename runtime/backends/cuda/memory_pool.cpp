#include "runtime/backends/cuda/memory_pool.h"

#include <algorithm>
#include <bit>

#include "runtime/backends/cuda/streams.h"

namespace kernary::cuda {
namespace {

/// Freed memory up to this much is kept, so that a synchronisation does not make the next
/// allocation go to the system.
constexpr std::uint64_t bytes_kept = std::uint64_t{1} << 30;
constexpr std::size_t blocks_kept = 16384;

/// Do not ask of a stream that is capturing.
std::uint64_t unique_id_of(Handle stream) {
  std::uint64_t id = 0;
  if (identity_of(stream) > 0) api().stream_id.unchecked(stream, &id);
  return id;
}

/// There are eight sizes to a doubling, so that a result which grows slowly still finds its block.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 8, 512);
  return (bytes + step - 1) / step * step;
}

}  // namespace

MemoryPool::Block MemoryPool::allocate(std::size_t bytes, Handle stream) {
  const RelaxedCapture relaxed;
  const bool is_captured = is_capturing(stream);
  Block block{nullptr, has_driver_pools_ ? bytes : size_class(bytes), identity_of(stream),
              is_captured ? 0 : unique_id_of(stream), is_captured};
  if (has_blocks_to_free()) free_released(stream);
  if (has_driver_pools_ || is_captured || !reuse(block)) obtain(block, stream);
  const std::scoped_lock lock(mutex_);
  live_[static_cast<const char*>(block.address)] = {block.bytes, block.stream};
  const bool is_only = only_stream_ == no_stream || only_stream_ == block.stream;
  only_stream_ = is_only ? block.stream : several_streams;
  return block;
}

void MemoryPool::note_use(const void* address, Handle stream) {
  const std::int64_t identity = identity_of(stream);
  if (only_stream_ == no_stream || only_stream_ == identity) return;
  const auto* byte = static_cast<const char*>(address);
  const std::scoped_lock lock(mutex_);
  const auto next = live_.upper_bound(byte);
  if (next == live_.begin()) return;
  auto& [start, block] = *std::prev(next);
  if (byte < start + block.bytes && block.stream != identity) block.stream = several_streams;
}

void MemoryPool::obtain(Block& block, Handle stream) {
  int status = allocate_from_driver(block, stream);
  if (status == out_of_memory && !block.belongs_to_graph && released_bytes_ != 0) {
    wait_and_free_all();
    status = allocate_from_driver(block, stream);
  }
  if (status != 0) fail_with(has_driver_pools_ ? "cuMemAllocFromPoolAsync" : "cuMemAlloc", status);
}

int MemoryPool::allocate_from_driver(Block& block, Handle stream) {
  if (!has_driver_pools_) return api().allocate.status_of(&block.address, block.bytes);
  const std::scoped_lock lock(mutex_);
  if (pool_ == nullptr) {
    const PoolProperties properties{.device = device_};
    std::uint64_t kept = bytes_kept;
    api().create_pool(&pool_, &properties);
    api().set_pool_attribute(pool_, pool_release_threshold, &kept);
  }
  return api().allocate_async.status_of(&block.address, block.bytes, pool_, stream);
}

bool MemoryPool::reuse(Block& block) {
  const std::scoped_lock lock(mutex_);
  const auto [first, last] = released_.equal_range({block.stream, block.bytes});
  const auto found = std::find_if(
      first, last, [&](const auto& each) { return each.second.stream_id == block.stream_id; });
  if (found == last) return false;
  block.address = found->second.address;
  released_bytes_ -= block.bytes;
  released_.erase(found);
  return true;
}

void MemoryPool::release(Block block) {
  std::unique_lock lock(mutex_);
  const auto live = live_.extract(static_cast<const char*>(block.address));
  if (live && !block.belongs_to_graph) block.stream = live.mapped().stream;
  lock.unlock();
  // A graph may be replayed at any time, and only the driver's pools let it own its memory.
  if (block.belongs_to_graph && !has_driver_pools_) return;
  const RelaxedCapture relaxed;
  // The default stream is never destroyed. A capture cannot free memory that is older than itself.
  if (has_driver_pools_ && block.stream == 0 && !is_capturing(nullptr)) {
    api().free_async.unchecked(block.address, nullptr);
    return;
  }
  lock.lock();
  keep(block);
  const bool is_full = released_bytes_ > bytes_kept || released_.size() > blocks_kept;
  lock.unlock();
  if (is_full && !block.belongs_to_graph && !is_capturing(nullptr)) wait_and_free_all();
}

void MemoryPool::keep(const Block& block) {
  released_.emplace(std::pair(block.stream, block.bytes), block);
  released_bytes_ += block.bytes;
}

void MemoryPool::free_released(Handle stream) {
  const std::int64_t identity = identity_of(stream);
  const std::scoped_lock lock(mutex_);
  auto each = released_.lower_bound({identity, 0});
  const auto end = released_.upper_bound({identity, SIZE_MAX});
  if (each == end) return;
  const RelaxedCapture relaxed;
  const bool is_captured = is_capturing(stream);
  const std::uint64_t id = is_captured ? 0 : unique_id_of(stream);
  while (each != end) {
    const Block& block = each->second;
    if (block.belongs_to_graph || (!is_captured && block.stream_id == id)) {
      api().free_async.unchecked(block.address, stream);
      released_bytes_ -= block.bytes;
      each = released_.erase(each);
    } else {
      ++each;
    }
  }
}

void MemoryPool::wait_and_free_all() {
  std::unique_lock lock(mutex_);
  const Released blocks = std::exchange(released_, {});
  released_bytes_ = 0;
  lock.unlock();
  const bool is_idle = api().synchronize_context.unchecked();
  lock.lock();
  for (const auto& [place, block] : blocks) {
    if (is_idle) {
      api().free.unchecked(block.address);
    } else {
      keep(block);
    }
  }
}

}  // namespace kernary::cuda
