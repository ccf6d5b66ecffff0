#pragma once

#include <string>

#include "compiler/plan.h"

namespace kernary {

/// A plan, turned into source for one backend and the launches that run it.
struct Lowering {
  std::vector<Recipe::Launch> launches;
  std::string source;
  std::string summary;
};

/// Whether `lower_for_cpu` would gain from building the innermost size into the code.
bool has_short_rows(const Plan& plan);

Lowering lower_for_cpu(const Declaration& declaration, Plan plan, bool specialize);
Lowering lower_for_cuda(const Declaration& declaration, Plan plan);

}  // namespace kernary
