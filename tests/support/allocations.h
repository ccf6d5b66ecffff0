#pragma once

#include <cstdint>

namespace kernary::test {

/// How often this thread has called `operator new`.
std::int64_t allocations_made();
/// The blocks from `operator new` that no thread has freed yet.
std::int64_t allocations_alive();

}  // namespace kernary::test
