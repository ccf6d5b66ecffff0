#pragma once

#include <string>
#include <vector>

#include "cache/guard/guard.h"
#include "runtime/bundle/ops_by_name.h"

namespace kernary {

/// A guard, and a few words on the calls that it stands for.
struct GeneralGuard {
  Guard guard;
  std::string remark;
};

/// A few guards that together match all the calls, which must be valid and distinct. Sizes that
/// vary become symbols, and those that vary together become one.
std::vector<GeneralGuard> generalize_calls(const std::vector<Call>& calls, OpsByName& ops);

}  // namespace kernary
