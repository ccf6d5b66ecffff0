#pragma once

#include <string>
#include <string_view>

namespace kernary {

/// One Zstandard frame.
std::string compressed(std::string_view text);
/// Throws if it is not such a frame, or claims an unreasonable size.
std::string decompressed(std::string_view frame);

}  // namespace kernary
