#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cache/base/text.h"

namespace kernary {

/// Throws the error that a kernel's status word stands for, unless it is 0.
inline void raise_status(const std::string& op, const std::vector<std::string>& errors,
                         std::int32_t code) {
  if (code > 0 && code <= std::ssize(errors)) fail("{}: {}", op, errors[code - 1]);
  if (code != 0) fail("{}: the kernel failed with the undeclared status {}", op, code);
}

}  // namespace kernary
