#include "runtime/backends/cpu/memory.h"

#include <cstdint>
#include <cstdlib>

#include "cache/base/environment.h"
#include "cache/base/quantities.h"
#include "cache/base/text.h"

namespace kernary::cpu {
namespace {

std::size_t pool_limit() {
  return parse_size(environment("KERNARY_POOL_SIZE").value_or("512MiB"), "KERNARY_POOL_SIZE");
}

[[noreturn]] void refuse_size(std::size_t bytes) {
  fail(ErrorCode::out_of_memory, "cannot allocate {} bytes for a tensor", bytes);
}

}  // namespace

BlockPool& block_pool() {
  static BlockPool* const pool = std::make_unique<BlockPool>(pool_limit()).release();
  return *pool;
}

std::shared_ptr<void> allocate(std::size_t bytes) {
  if (block_pool().serves(bytes)) {
    void* data = block_pool().take(bytes);
    if (data == nullptr) refuse_size(bytes);
    return {data, [](void* block) { block_pool().give_back(block); }};
  }
  // Aligned by hand, because glibc's aligned allocation bypasses its per-thread cache.
  constexpr std::size_t cache_line = 64;
  std::size_t room = bytes + cache_line;
  void* start = std::malloc(room);  // NOLINT(cppcoreguidelines-no-malloc)
  if (start == nullptr) refuse_size(bytes);
  std::shared_ptr<void> block(start, std::free);
  std::align(cache_line, bytes, start, room);
  return {std::move(block), start};
}

}  // namespace kernary::cpu
