#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace kernary {

/// The rule "OUTPUT: INPUT...", as Make, Ninja and CMake all read it. Throws on a path that they
/// cannot all read.
std::string depfile_rule(const std::filesystem::path& output,
                         const std::set<std::filesystem::path>& inputs);

}  // namespace kernary
