#pragma once

#include <cstddef>
#include <memory>

namespace kernary::cpu {

/// Uninitialised, and aligned to a cache line. Throws if there is not enough.
std::shared_ptr<void> allocate(std::size_t bytes);

}  // namespace kernary::cpu
