#pragma once

#include <string>
#include <string_view>

#include "cache/base/scanner.h"
#include "cache/guard/guard.h"

namespace kernary {

/// A value that is written with this ending is the path of a tensor's file.
inline constexpr std::string_view file_suffix = ".npy";

/// Reads a guard or a call, not yet bound to its op. Throws with the column of a mistake.
Guard parse_guard(std::string_view text);
/// Reads one argument's value from the middle of some other text.
Value parse_value(Scanner& scanner);

/// For a bound guard this is its canonical text, which parses and binds to an equal guard.
std::string to_string(const Guard& guard);
std::string to_string(const Value& value);
/// "cpu", "cuda:1", or "cuda" for any index.
std::string device_text(const TensorPattern& tensor);

struct Line {
  std::size_t number;  ///< From 1.
  std::string_view text;
};

/// The lines of a manifest or a recording that hold anything, without their `#` comments.
/// The text is as `read_text_file` gives it.
std::vector<Line> lines_of(std::string_view text);

}  // namespace kernary
