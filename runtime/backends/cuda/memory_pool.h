#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "runtime/backends/cuda/api.h"

namespace kernary::cuda {

/// Stream-ordered memory on one device, whose context must be current. Safe to share.
///
/// A block's stream may be destroyed before the block is released, and the driver cannot be asked
/// whether a handle is still valid. So a released block waits until a caller names its stream
/// again. If too much is waiting, one wait for the whole device frees it all. Nothing less frees a
/// block that another stream has used.
class MemoryPool {
 public:
  struct Block {
    void* address;
    std::size_t bytes;
    std::int64_t stream;      ///< As `identity_of` gives it.
    std::uint64_t stream_id;  ///< Tells apart streams that have had the same handle.
    bool belongs_to_graph;
  };

  /// Without the driver's pools, released blocks are reused on their own stream.
  MemoryPool(int device, bool has_driver_pools)
      : device_(device), has_driver_pools_(has_driver_pools) {}

  Block allocate(std::size_t bytes, Handle stream);
  void release(Block block);
  /// For any address that a launch on the stream is given.
  void note_use(const void* address, Handle stream);

  [[nodiscard]] bool has_blocks_to_free() const {
    return has_driver_pools_ && released_bytes_ != 0;
  }
  /// Gives the stream's released blocks back to the driver's pool.
  void free_released(Handle stream);

 private:
  /// By stream, and then by size.
  using Released = std::multimap<std::pair<std::int64_t, std::size_t>, Block>;

  struct Live {
    std::size_t bytes;
    std::int64_t stream;
  };
  /// These two are no stream's identity.
  static constexpr std::int64_t no_stream = INT64_MAX;
  static constexpr std::int64_t several_streams = INT64_MIN;

  void obtain(Block& block, Handle stream);
  int allocate_from_driver(Block& block, Handle stream);
  bool reuse(Block& block);
  void keep(const Block& block);
  void wait_and_free_all();

  const int device_;
  const bool has_driver_pools_;
  std::mutex mutex_;
  Handle pool_ = nullptr;
  std::map<const char*, Live> live_;
  /// That of every block so far, so that a program with one stream looks nothing up.
  std::atomic<std::int64_t> only_stream_ = no_stream;
  Released released_;
  std::atomic<std::size_t> released_bytes_ = 0;
};

}  // namespace kernary::cuda
