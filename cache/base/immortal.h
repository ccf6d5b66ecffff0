#pragma once

#include <utility>

namespace kernary {

/// Holds a static that is never destroyed, because a host's own static destructors, and background
/// builds that are running at exit, may still need it.
template <class T>
union Immortal {
  Immortal() : value() {}
  explicit Immortal(T initial) : value(std::move(initial)) {}
  Immortal(const Immortal&) = delete;
  Immortal& operator=(const Immortal&) = delete;
  ~Immortal() {}

  T value;
};

}  // namespace kernary
