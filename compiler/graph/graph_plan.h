#pragma once

#include <memory>

#include "compiler/codegen/program.h"
#include "compiler/plan/plan.h"

namespace kernary {

/// Traces and fuses a graph. One that is known only from a bundle has no body, and its plan is
/// empty.
Plan plan_graph(const Declaration& declaration, const Guard& guard);

/// The general one. A graph has too many kernels to compile each for several sizes.
inline Schedule schedule_in_graph(const Plan& group, const Target& target) {
  return schedules(group, target).back();
}

/// A program for each distinct group, and one recipe that launches them all. Its rank is 1 if
/// `tuning` chose any group's schedule.
Variant emit_graph(const Plan& plan, const Target& target, const Tuning& tuning);

}  // namespace kernary
