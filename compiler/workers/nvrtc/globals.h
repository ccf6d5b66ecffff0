#pragma once

#include <string_view>

namespace kernary {

/// Whether the PTX stores to a global or static variable of the user's.
///
/// Constant tables are declared just as those are. So this follows each variable's address through
/// the registers, and looks for a store that uses one of them.
bool writes_a_global(std::string_view ptx);

}  // namespace kernary
