#pragma once

#include <mutex>
#include <vector>

#include "runtime/backends/cuda/api.h"

namespace kernary::cuda {

/// Stream-ordered memory on one device, whose context must be current. Safe to share.
class MemoryPool {
 public:
  struct Block {
    void* address;
    Handle stream;
    bool belongs_to_graph;
  };

  /// The driver's pool is made on first use, so a device that has none can still run calls with
  /// `out`.
  Block allocate(int device, std::size_t bytes, Handle stream);
  /// A stream that is capturing cannot free older memory, so that waits for a later release.
  void release(Block block);

 private:
  std::mutex mutex_;
  Handle pool_ = nullptr;
  std::vector<Block> waiting_;
};

}  // namespace kernary::cuda
