// Follows <algorithm>. libcu++ has no `sort`, and that of libc++ is recursive, which no kernel may
// be.
#pragma once

namespace kernary::std {

template <class Iterator, class... Less>
constexpr void sort(Iterator first, Iterator last, Less... less) {
  std::make_heap(first, last, less...);
  std::sort_heap(first, last, less...);
}

}  // namespace kernary::std
