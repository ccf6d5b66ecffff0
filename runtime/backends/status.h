#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cache/base/text.h"

namespace kernary {

/// Throws the error that a kernel's status stands for. Its errors start at `first_error`.
[[noreturn]] inline void raise_status(const std::string& op, const std::vector<std::string>& errors,
                                      std::int64_t first_error, std::int32_t code) {
  if (code > 0 && first_error + code <= std::ssize(errors)) {
    fail(ErrorCode::bad_data, "{}: {}", op, errors[first_error + code - 1]);
  }
  fail(ErrorCode::bad_data, "{}: the kernel failed with the undeclared status {}", op, code);
}

}  // namespace kernary
