#pragma once

#include <kernary/cache.h>

#include <cstdint>
#include <memory>

#include "cache/recipe/kernel_abi.h"

namespace kernary {

/// Where a call gets its memory and its threads: from the host program, or else from Kernary.
class Host {
 public:
  explicit Host(const CacheOptions& options);

  /// Null for no bytes, and on the meta device.
  [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes, Device device) const;

  void run_in_parallel(KernaryKernel kernel, const KernaryOperand* operands,
                       const std::int64_t* integers, std::int64_t units, std::int64_t grain) const;

 private:
  Allocator allocator_;
  ParallelFor parallel_for_;
  int threads_;
};

}  // namespace kernary
