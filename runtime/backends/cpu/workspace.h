#pragma once

#include <cstddef>

namespace kernary::cpu {

/// A call's scratch memory, for the life of a local variable. Uninitialised, and aligned to a cache
/// line.
///
/// The process keeps a block for each call that has been running at the same time, up to
/// KERNARY_POOL_SIZE in all. A block that is too small is replaced, so changing shapes add none.
class Workspace {
 public:
  /// Throws if there is not enough memory.
  explicit Workspace(std::size_t bytes) : block_(bytes == 0 ? nullptr : take(bytes)) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() {
    if (block_ != nullptr) give_back(block_);
  }

  /// Null for no bytes.
  [[nodiscard]] void* data() const { return block_ == nullptr ? nullptr : block_ + 1; }

  /// Stands just before its memory.
  struct alignas(64) Block {
    std::size_t bytes;
    bool is_kept;
  };

 private:
  static Block* take(std::size_t bytes);
  static void give_back(Block* block);

  Block* block_;
};

}  // namespace kernary::cpu
