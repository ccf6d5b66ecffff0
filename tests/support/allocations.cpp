#include "tests/support/allocations.h"

#include <atomic>
#include <cstdlib>
#include <new>

namespace kernary::test {
namespace {

thread_local std::int64_t made = 0;
std::atomic<std::int64_t> alive = 0;

}  // namespace

std::int64_t allocations_made() { return made; }
std::int64_t allocations_alive() { return alive; }

}  // namespace kernary::test

// NOLINTBEGIN(cppcoreguidelines-no-malloc)
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++kernary::test::made;
  kernary::test::alive.fetch_add(1, std::memory_order_relaxed);
  return std::malloc(bytes == 0 ? 1 : bytes);
}

void* operator new(std::size_t bytes) {
  void* block = operator new(bytes, std::nothrow);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void operator delete(void* block) noexcept {
  if (block != nullptr) kernary::test::alive.fetch_sub(1, std::memory_order_relaxed);
  std::free(block);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }
// NOLINTEND(cppcoreguidelines-no-malloc)
