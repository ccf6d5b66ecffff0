#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kernary {

/// An environment variable, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

bool is_set_but_empty(const char* name);

/// Throws if the variable is set to anything but a positive integer.
std::optional<std::int64_t> positive_environment(const char* name);

/// The files in KERNARY_BUNDLES, which has colons between them.
std::vector<std::filesystem::path> default_bundles();

/// Whether KERNARY_LOG is set to anything but 0 or false.
bool logging_is_asked_for();

/// Writes "kernary: " and the message to standard error, in one piece.
void print_diagnostic(std::string_view message);
/// Likewise, as a warning, unless `warned` is set. Sets it.
void warn_once(std::atomic<bool>& warned, std::string_view message);

/// The host's log, made safe to call under a `ForkShield`. With none, `print_diagnostic` if
/// KERNARY_LOG asks for it, and else an empty function.
std::function<void(std::string_view)> host_log(std::function<void(std::string_view)> given);

}  // namespace kernary
