#pragma once

#include <string_view>

#include "cache/guard/notation.h"
#include "compiler/frontend/catalog.h"

namespace kernary::test {

/// Parses a guard and binds it to a built-in.
inline Guard bound(std::string_view text) {
  Guard given = parse_guard(text);
  const OpDefinition op = Catalog({}, {}).resolve(given.op);
  return op.bind(std::move(given)).guard;
}

}  // namespace kernary::test
