#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/frontend/directives.h"
#include "compiler/frontend/sources.h"

// Reads a Triton kernel file, with no Python.

namespace kernary {

inline bool is_python(const std::filesystem::path& path) { return path.extension() == ".py"; }

/// The comments that declare an op with a `triton(...)` launch. A backslash goes on to the next
/// comment.
std::vector<Directive> find_python_pragmas(std::string_view source);

/// The file, and then each module under its folder that it imports, directly or not.
std::vector<Sources::File> read_python_files(const std::filesystem::path& path,
                                             std::string content);

}  // namespace kernary
