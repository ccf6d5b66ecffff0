#pragma once

#include <string>
#include <vector>

#include "compiler/plan/plan.h"
#include "compiler/schedule/schedule.h"

namespace kernary {

/// A plan, turned into source for its device and the launches that run it.
struct Lowering {
  std::vector<Recipe::Launch> launches;
  std::string source;
  std::string summary;
  std::string templates;  ///< An embedded file that `source` needs beyond the prelude, if any.
  Expr workspace_bytes;
};

/// The schedule must be one that `schedules` gives for the plan, though its sizes may be changed.
Lowering emit(const Plan& plan, const Schedule& schedule);

}  // namespace kernary
