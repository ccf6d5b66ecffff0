#include "cache/base/secrets.h"

#include <algorithm>
#include <string_view>

namespace kernary {

std::string without_secrets(std::string text) {
  constexpr std::size_t none = std::string::npos;
  constexpr std::string_view key = "kernary-secret-";
  for (std::size_t at = text.find(key); at != none; at = text.find(key, at)) {
    at += key.size();
    const std::size_t end =
        std::min(text.find_first_not_of("0123456789abcdefABCDEF", at), text.size());
    if (end > at) text.replace(at, end - at, "***");
  }
  // One slash, because a path may have lost the other.
  for (const std::string_view scheme : {"redis:/", "rediss:/", "valkey:/", "valkeys:/", "unix:/"}) {
    for (std::size_t at = text.find(scheme); at != none; at = text.find(scheme, at)) {
      at = std::min(text.find_first_not_of('/', at + scheme.size()), text.size());
      const std::size_t last = text.rfind('@', text.find_first_of(" \n", at));
      if (last != none && last > at) text.replace(at, last - at, "***");
    }
  }
  return text;
}

}  // namespace kernary
