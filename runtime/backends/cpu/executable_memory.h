#pragma once

#include <memory>
#include <string_view>

namespace kernary::cpu {

/// A page-aligned copy of the code, which can be executed and not written. Throws if the system
/// allows no way to make one.
std::shared_ptr<const char> executable_copy(std::string_view code);

}  // namespace kernary::cpu
