#include "runtime/cpu/memory.h"

#include <sys/mman.h>

#include <cstdlib>

#include "cache/text.h"

namespace kernary::cpu {

std::shared_ptr<void> allocate(std::size_t bytes) {
  constexpr std::size_t cache_line = 64;
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  const bool is_huge = bytes >= 2 * huge_page;
  // Aligned by hand, because glibc's aligned allocation bypasses its per-thread cache.
  const std::size_t alignment = is_huge ? huge_page : cache_line;
  std::size_t room = bytes + alignment;
  void* start = std::malloc(room);  // NOLINT(cppcoreguidelines-no-malloc)
  if (start == nullptr) fail("cannot allocate {} bytes for a tensor", bytes);
  std::shared_ptr<void> block(start, std::free);
  std::align(alignment, bytes, start, room);
  // Faulting in a fresh result 4 KB at a time costs more than computing it.
  if (is_huge) ::madvise(start, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  return {std::move(block), start};
}

}  // namespace kernary::cpu
