#pragma once

#include <cstddef>
#include <mutex>
#include <vector>

#include "cache/base/fork.h"

namespace kernary::cpu {

/// Keeps the pages of large blocks for reuse, because faulting in a fresh result costs several
/// times as much as computing it. Safe to share.
class BlockPool {
 public:
  /// The system's allocator reuses anything smaller well enough.
  static constexpr std::size_t least_bytes = std::size_t{1} << 20;

  /// Keeps no more than `limit` bytes that are not in use.
  explicit BlockPool(std::size_t limit) : limit_(limit) {}
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool();

  [[nodiscard]] std::size_t limit() const { return limit_; }
  [[nodiscard]] bool serves(std::size_t bytes) const { return bytes >= least_bytes && limit_ != 0; }

  /// Uninitialised, and aligned to a cache line. Null if there is not enough.
  [[nodiscard]] void* take(std::size_t bytes);
  void give_back(void* data);
  /// Returns a block straight to the system.
  static void discard(void* data);
  /// At least what was asked of `take`.
  static std::size_t size_of(const void* data);

  [[nodiscard]] std::size_t kept_bytes() const;

 private:
  struct Mapping {
    char* start;
    std::size_t bytes;
    bool is_offered = false;  ///< The system may take its pages.
  };

  static Mapping mapping_of(const void* data);
  std::vector<Mapping>::iterator best_fit(std::size_t bytes);
  void drop_one_outgrown_by(std::size_t bytes);
  void keep_at_most(std::size_t bytes);
  void offer_all_but_the_newest();

  const std::size_t limit_;
  mutable std::mutex mutex_;
  std::vector<Mapping> kept_;  ///< Oldest first.
  std::size_t kept_bytes_ = 0;
  std::size_t taken_count_ = 0;
  /// So that the parent need not copy what is kept when it next writes there.
  ForkHook drop_in_child_{{ForkHook::When::in_child, [this] { keep_at_most(0); }}};
};

}  // namespace kernary::cpu
