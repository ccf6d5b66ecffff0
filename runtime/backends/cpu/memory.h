#pragma once

#include <cstddef>
#include <memory>

#include "runtime/backends/cpu/block_pool.h"

namespace kernary::cpu {

/// The process's own, which is never destroyed. Throws if KERNARY_POOL_SIZE is not a size.
BlockPool& block_pool();

/// Uninitialised, and aligned to a cache line. Throws if there is not enough.
std::shared_ptr<void> allocate(std::size_t bytes);

}  // namespace kernary::cpu
