#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace kernary::python {

/// Why a call under `accelerate` went to PyTorch's own kernel. docs/python.md explains each.
enum class Reason : std::uint8_t {
  keys,
  dtype,
  arguments,
  layout,
  autograd,
  building,
  miss,
  compiler,
  load,
  memory,
  fork
};

inline constexpr auto reason_names =
    std::to_array<std::string_view>({"keys", "dtype", "arguments", "layout", "autograd", "building",
                                     "miss", "compiler", "load", "memory", "fork"});

/// A count for each reason.
using Fallbacks = std::array<std::atomic<std::uint64_t>, reason_names.size()>;

}  // namespace kernary::python
