#pragma once

#include "compiler/plan/plan.h"
#include "compiler/schedule/schedule.h"

namespace kernary {

/// The schedule must be one that `schedules` gives for the plan, though its sizes may be changed.
Lowering emit(const Plan& plan, const Schedule& schedule);

}  // namespace kernary
