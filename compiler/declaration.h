#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cache/schema.h"

namespace kernary {

/// What one `#pragma kernary` line says: one overload of an op. docs/kernels.md has the grammar.
struct Declaration {
  /// The result has the dtype that the op computes in.
  struct Computed {};
  /// As `Computed`, but f32 for c64 and f64 for c128.
  struct RealPart {};
  /// The result has the dtype that this parameter names, or is as `Computed` if that is none.
  struct FromParameter {
    std::string name;
  };

  std::string text;  ///< As written after `#pragma kernary`.
  std::string name;
  Schema schema;  ///< Ends with `out`.
  std::variant<Computed, RealPart, DType, FromParameter> result;

  // The clauses.
  std::string body;
  DTypeSet dtypes = DTypeSet::all();
  bool to_float = false;
  bool exact_out = false;
  std::vector<std::string> unpromoted;
  std::vector<std::string> wrap;
  std::vector<std::string> precise;
  std::vector<std::string> errors;
  std::int64_t revision = 1;

  // From `options(...)`.
  std::vector<std::string> definitions;  ///< "NAME" or "NAME=VALUE".
  std::vector<std::string> include_folders;
  bool fast_math = false;
};

/// Throws with the column of a mistake.
Declaration parse_declaration(std::string_view text);

}  // namespace kernary
