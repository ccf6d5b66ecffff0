#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <system_error>
#include <thread>
#include <vector>

#include "cache/base/start_thread.h"

namespace kernary {

/// Calls `work(i)` for each i below `count`, on this thread and on helpers, up to `threads` in all.
/// `work` must not throw.
template <class Work>
void for_each_in_parallel(std::size_t count, std::size_t threads, const Work& work) {
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    for (std::size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min(threads, count)) {
      helpers.push_back(start_thread(take_turns));
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  take_turns();
}

}  // namespace kernary
