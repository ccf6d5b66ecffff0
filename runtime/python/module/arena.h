#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

namespace kernary::python {

/// Memory for one call's arguments, which is on the stack unless there are many.
class Arena {
 public:
  Arena() : memory_(buffer_.data(), buffer_.size()) {}

  /// Room for items that the caller constructs, and destroys if they need that.
  template <class Item>
  Item* room_for(std::size_t count) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): an item may be a pointer.
    return static_cast<Item*>(memory_.allocate(count * sizeof(Item), alignof(Item)));
  }

 private:
  std::array<std::byte, 4096> buffer_;
  std::pmr::monotonic_buffer_resource memory_;
};

}  // namespace kernary::python
