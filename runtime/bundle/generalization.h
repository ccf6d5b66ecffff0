#pragma once

#include <string>
#include <vector>

#include "cache/guard/guard.h"
#include "compiler/frontend/op_definition.h"

namespace kernary {

/// A guard that was made from a call.
struct GeneralGuard {
  Guard guard;
  std::vector<std::string> fixed;  ///< The sizes that stayed numbers, as "self: sizes[1] is 768".
};

/// Guards that match the call, with a symbol for each size that the op does not need as a number.
/// Two sizes share a symbol only if the op needs them to be equal. A size of 1 may be a broadcast
/// or a batch of one, so there is a guard for each reading. The call must be valid.
std::vector<GeneralGuard> generalize_call(const OpDefinition& op, const Call& call);

/// How many of the guard's strides are `*`, or for a call, would be once it is generalised.
std::size_t count_free_strides(const Guard& guard);
std::size_t count_free_strides(const Call& call);

}  // namespace kernary
