#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "compiler/frontend/declaration.h"

namespace kernary {

/// Throws if a kernel file compares one of its `str` parameters with a literal that none of its
/// declarations lists as a choice. That compiles, and is silently never equal.
void check_compared_choices(const std::filesystem::path& path, std::string_view source,
                            std::span<const Declaration> declarations);

}  // namespace kernary
