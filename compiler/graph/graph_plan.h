#pragma once

#include <memory>

#include "compiler/codegen/program.h"
#include "compiler/plan/plan.h"

namespace kernary {

/// Traces and fuses a graph. One that is known only from a bundle has no body, and its plan is
/// empty.
Plan plan_graph(const Declaration& declaration, const Guard& guard);

/// A program for each distinct group, and one recipe that launches them all.
Variant emit_graph(const Plan& plan, const Target& target);

}  // namespace kernary
