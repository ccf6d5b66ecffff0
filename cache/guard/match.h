#pragma once

#include <kernary/difference.h>

#include <optional>
#include <vector>

#include "cache/guard/guard.h"
#include "cache/recipe/expr.h"

namespace kernary {

/// A caller's dispatch state. It is applied to the keys of both sides before they are compared.
struct KeyAdjustment {
  DispatchKeySet included;
  DispatchKeySet excluded;
};

/// The value of each of the guard's symbols, if the call matches. It points into the guard.
std::optional<Symbols> match(const Guard& guard, const Call& call, KeyAdjustment keys = {});

/// Every field that differs. Empty just if the call matches.
std::vector<Difference> differences(const Guard& guard, const Call& call, KeyAdjustment keys = {});

}  // namespace kernary
