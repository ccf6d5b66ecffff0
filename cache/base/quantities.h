#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

// Quantities as people write them. `what` names the option or variable in an error.

namespace kernary {

/// Such as "4096", "500M", "1.5 GB" or "2GiB". K, M, G and T are powers of 1,000 unless an i
/// follows.
std::int64_t parse_size(std::string_view text, std::string_view what);

/// Such as "250ms", "90s", "15m", "12h", "30d" or "2w".
std::chrono::microseconds parse_duration(std::string_view text, std::string_view what);

}  // namespace kernary
