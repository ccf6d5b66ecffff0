#pragma once

#include <filesystem>
#include <string>

namespace kernary {

/// KERNARY_WORKER_DIR, else libexec/kernary/ in the tree that this code was loaded from.
std::filesystem::path worker_folder();

/// The library at this path, else one of its name where the dynamic loader would look. Empty if
/// there is none.
std::filesystem::path find_shared_library(const std::filesystem::path& expected);

/// Names the content of a program or a library, without reading it all if it has a build ID.
/// Empty if the file cannot be read.
std::string binary_identity(const std::filesystem::path& path);

}  // namespace kernary
