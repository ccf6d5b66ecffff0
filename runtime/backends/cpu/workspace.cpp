#include "runtime/backends/cpu/workspace.h"

#include <array>
#include <atomic>
#include <new>

#include "cache/base/text.h"
#include "runtime/backends/cpu/memory.h"

namespace kernary::cpu {
namespace {

using Block = Workspace::Block;

/// Atomics and no lock, so that threads do not meet and a fork needs no care.
struct alignas(64) IdleSlot {
  std::atomic<Block*> block = nullptr;
};
constinit std::array<IdleSlot, 256> idle_slots;
constinit std::atomic<std::size_t> workspace_bytes_kept = 0;

/// A thread looks in its own slot first, which usually has the block that it used last.
IdleSlot& idle_slot(std::size_t step) {
  static constinit std::atomic<std::size_t> threads = 0;
  static thread_local const std::size_t own = threads++;
  return idle_slots[(own + step) % idle_slots.size()];
}

Block* new_block(std::size_t bytes) {
  void* memory = block_pool().take(bytes + sizeof(Block));
  if (memory == nullptr) {
    fail(ErrorCode::out_of_memory, "cannot allocate {} bytes for a workspace", bytes);
  }
  const std::size_t usable = BlockPool::size_of(memory) - sizeof(Block);
  const bool is_kept = (workspace_bytes_kept += usable) <= block_pool().limit();
  if (!is_kept) workspace_bytes_kept -= usable;
  return new (memory) Block{usable, is_kept};
}

void discard_block(Block* block) {
  if (block->is_kept) workspace_bytes_kept -= block->bytes;
  BlockPool::discard(block);
}

}  // namespace

Block* Workspace::take(std::size_t bytes) {
  for (std::size_t step = 0; step < idle_slots.size(); ++step) {
    std::atomic<Block*>& slot = idle_slot(step).block;
    if (slot.load(std::memory_order_relaxed) == nullptr) continue;
    Block* block = slot.exchange(nullptr, std::memory_order_acquire);
    if (block == nullptr) continue;
    if (block->bytes >= bytes) return block;
    discard_block(block);
    break;
  }
  return new_block(bytes);
}

void Workspace::give_back(Block* block) {
  for (std::size_t step = 0; block->is_kept && step < idle_slots.size(); ++step) {
    Block* none = nullptr;
    if (idle_slot(step).block.compare_exchange_strong(none, block)) return;
  }
  discard_block(block);
}

}  // namespace kernary::cpu
