#pragma once

#include <span>
#include <vector>

#include "compiler/graph/sizes.h"

namespace kernary {

/// Memory that is in use from one step to another, both included.
struct Lifetime {
  Expr bytes;
  std::size_t first;
  std::size_t last;
};

struct MemoryPlan {
  std::vector<Expr> offsets;  ///< For each lifetime. Each is a multiple of 64.
  Expr bytes;
};

/// Places blocks in one workspace, so that two share memory only if they are never in use together.
MemoryPlan plan_memory(std::span<const Lifetime> blocks, SizeTable& sizes);

}  // namespace kernary
