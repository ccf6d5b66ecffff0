#pragma once

#include "cache/base/scanner.h"
#include "compiler/frontend/declaration.h"

namespace kernary {

/// Reads the next clause into a declaration whose parameters and results are known.
void read_clause(Scanner& in, Declaration& declaration);

/// Reads names of dtypes and kinds, up to and including `close`.
DTypeSet read_dtypes(Scanner& in, std::string_view separator, std::string_view close);

}  // namespace kernary
