#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace kernary {

/// Room for `count` values, which is on the stack if they are few. Left uninitialised.
template <class T, std::size_t few>
struct SmallBuffer {
  explicit SmallBuffer(std::size_t count)  // NOLINT(*-member-init)
      : large(count > few ? count : 0), all(count > few ? large.data() : small.data(), count) {}
  SmallBuffer(const SmallBuffer&) = delete;
  SmallBuffer& operator=(const SmallBuffer&) = delete;
  ~SmallBuffer() = default;

  std::array<T, few> small;
  std::vector<T> large;
  std::span<T> all;
};

}  // namespace kernary
