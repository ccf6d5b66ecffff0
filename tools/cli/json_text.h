#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "tools/cli/output.h"

namespace kernary::cli {

/// A JSON file that a person wrote.
struct JsonText {
  Json root;
  /// The line of each string in the text, keys too, because the library keeps no positions.
  std::vector<std::size_t> string_lines;
};

/// Whether an object or a list comes first, after any comments.
bool looks_like_json(std::string_view text);

/// Takes comments and unusual blanks too. Throws "NAME:LINE: cause" on a mistake, on a repeated
/// key, and past a limit.
JsonText parse_json_text(std::string text, std::string_view name);

}  // namespace kernary::cli
