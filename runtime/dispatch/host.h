#pragma once

#include <kernary/cache.h>

#include <cstddef>
#include <memory>

namespace kernary {

/// Where a call gets its memory and its threads: from the host program, or else from Kernary.
class Host {
 public:
  explicit Host(const CacheOptions& options);

  /// Null for no bytes, and on the meta device. `preferred` replaces the cache's own allocator.
  [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes, Device device,
                                               const Allocator& preferred = {}) const;

  /// Empty if Kernary's own threads are to be used.
  [[nodiscard]] const ParallelFor& parallel_for() const { return parallel_for_; }
  [[nodiscard]] int max_threads() const { return max_threads_; }

 private:
  Allocator allocator_;
  ParallelFor parallel_for_;
  int max_threads_;
};

}  // namespace kernary
