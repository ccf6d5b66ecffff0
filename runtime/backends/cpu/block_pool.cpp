#include "runtime/backends/cpu/block_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <ranges>

namespace kernary::cpu {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
/// Offering pages costs a twentieth of a kernel that runs from the cache, so these are spared it.
constexpr std::size_t newest_bytes = std::size_t{32} << 20;

/// Whole pages, with one for the offset. There are eight sizes to a doubling, so that a result
/// which grows slowly still finds its block.
std::size_t mapping_bytes_for(std::size_t bytes) {
  static const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t step = std::max(std::bit_floor(bytes) / 8, page);
  return ((bytes + step - 1) / step * step) + page;
}

char* map_on_huge_pages(std::size_t bytes) {
  const std::size_t slack = bytes >= huge_page ? huge_page : 0;
  void* mapped =
      ::mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (slack == 0) return static_cast<char*>(mapped);
  const std::size_t before = -std::bit_cast<std::uintptr_t>(mapped) % huge_page;
  char* start = static_cast<char*>(mapped) + before;
  if (before != 0) ::munmap(mapped, before);
  ::munmap(start + bytes, slack - before);
  ::madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

}  // namespace

BlockPool::~BlockPool() {
  const ForkShield shield;
  keep_at_most(0);
}

void* BlockPool::take(std::size_t bytes) {
  if (bytes > PTRDIFF_MAX) return nullptr;
  Mapping mapping{nullptr, mapping_bytes_for(bytes)};
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  if (const auto fitting = best_fit(mapping.bytes); fitting != kept_.end()) {
    mapping = {fitting->start, fitting->bytes};
    kept_bytes_ -= mapping.bytes;
    kept_.erase(fitting);
  } else {
    drop_one_outgrown_by(mapping.bytes);
    mapping.start = map_on_huge_pages(mapping.bytes);
  }
  if (mapping.start == nullptr) {
    keep_at_most(0);
    mapping.start = map_on_huge_pages(mapping.bytes);
    if (mapping.start == nullptr) return nullptr;
  }
  // A load waits for a store that has the same place in its 4 KB. Other allocators' large blocks
  // start just past such a boundary, and an earlier result of ours is a likely input too.
  char* data = mapping.start + (1024 * (1 + (taken_count_++ % 3)));
  std::memcpy(data - sizeof mapping, &mapping, sizeof mapping);
  return data;
}

// The smallest that is large enough and would be at least half used, and of those the newest.
std::vector<BlockPool::Mapping>::iterator BlockPool::best_fit(std::size_t bytes) {
  auto best = kept_.end();
  for (auto each = kept_.begin(); each != kept_.end(); ++each) {
    const bool fits = each->bytes >= bytes && each->bytes / 2 <= bytes;
    if (fits && (best == kept_.end() || each->bytes <= best->bytes)) best = each;
  }
  return best;
}

// The new block will fit the old one's results too, so changing shapes keep no block of each size.
void BlockPool::drop_one_outgrown_by(std::size_t bytes) {
  const auto outgrown = std::ranges::find_if(
      kept_, [&](const Mapping& each) { return each.bytes < bytes && each.bytes >= bytes / 2; });
  if (outgrown == kept_.end()) return;
  ::munmap(outgrown->start, outgrown->bytes);
  kept_bytes_ -= outgrown->bytes;
  kept_.erase(outgrown);
}

BlockPool::Mapping BlockPool::mapping_of(const void* data) {
  Mapping mapping{};
  std::memcpy(&mapping, static_cast<const char*>(data) - sizeof mapping, sizeof mapping);
  return mapping;
}

std::size_t BlockPool::size_of(const void* data) {
  const Mapping mapping = mapping_of(data);
  return mapping.start + mapping.bytes - static_cast<const char*>(data);
}

void BlockPool::discard(void* data) {
  const Mapping mapping = mapping_of(data);
  ::munmap(mapping.start, mapping.bytes);
}

void BlockPool::give_back(void* data) {
  const Mapping mapping = mapping_of(data);
  if (mapping.bytes < least_bytes || mapping.bytes > limit_) return discard(data);
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  keep_at_most(limit_ - mapping.bytes);
  kept_.push_back(mapping);
  kept_bytes_ += mapping.bytes;
  offer_all_but_the_newest();
}

std::size_t BlockPool::kept_bytes() const {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  return kept_bytes_;
}

void BlockPool::keep_at_most(std::size_t bytes) {
  auto oldest = kept_.begin();
  for (; kept_bytes_ > bytes; ++oldest) {
    ::munmap(oldest->start, oldest->bytes);
    kept_bytes_ -= oldest->bytes;
  }
  kept_.erase(kept_.begin(), oldest);
}

// Under the lock, since an offer that came after a block's reuse would lose what was written.
void BlockPool::offer_all_but_the_newest() {
  std::size_t spared = 0;
  for (Mapping& mapping : kept_ | std::views::reverse) {
    if (mapping.is_offered) continue;
    mapping.is_offered = spared + mapping.bytes > newest_bytes;
    if (mapping.is_offered) {
      ::madvise(mapping.start, mapping.bytes, MADV_FREE);
    } else {
      spared += mapping.bytes;
    }
  }
}

}  // namespace kernary::cpu
