#pragma once

#include <exception>

// All that needs PyTorch's Python interface.

namespace kernary::adapter {

/// Throws what PyTorch will raise as the Python exception for `error`. Any thread may call it.
[[noreturn]] void raise_through_torch(const std::exception& error);

}  // namespace kernary::adapter
