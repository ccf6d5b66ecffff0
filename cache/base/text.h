#pragma once

#include <fmt/format.h>
#include <kernary/error.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/base/characters.h"
#include "cache/base/secrets.h"

namespace kernary {

/// Throws an `Error`, or a subclass, with a formatted message.
template <class Exception = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Exception(without_secrets(fmt::format(format, std::forward<Args>(args)...)));
}

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(without_secrets(fmt::format(format, std::forward<Args>(args)...)), code);
}

/// Throws the error again with its code, and with `context` before its message.
[[noreturn]] inline void fail_within(std::string_view context, const Error& error) {
  fail(error.code(), "{}: {}", context, error.what());
}

/// The pieces between separators, trimmed, without the empty ones.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The value of a decimal integer that is all of the text. Nothing if it is not, or is too large.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// Joins what `print` makes of each item.
template <class Range, class Print>
std::string join(const Range& items, std::string_view separator, Print print) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!std::exchange(first, false)) text += separator;
    text += print(item);
  }
  return text;
}

/// "; did you mean 'x'?" for the candidate nearest to a misspelt word, or "" if none is near.
std::string suggestion(std::string_view word, const std::vector<std::string_view>& candidates);

}  // namespace kernary
