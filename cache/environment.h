#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kernary {

/// An environment variable, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

/// Throws if the variable is set to anything but a positive integer.
std::optional<std::int64_t> positive_environment(const char* name);

/// Writes "kernary: " and the message to standard error, in one piece.
void print_diagnostic(std::string_view message);

}  // namespace kernary
