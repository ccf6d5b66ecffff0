#pragma once

#include "compiler/graph/fusion.h"

namespace kernary {

/// One call that does the work of a group. Its op is written here, as a kernel file whose body
/// calls the members' bodies, so that it is planned, scheduled and compiled like any other.
Node compose(const FusedGroup& group);

}  // namespace kernary
