#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <unordered_map>

#include "runtime/dispatch/arguments.h"

namespace kernary {

/// The calls of one thread that have lately found no kernel, so that a caller with a fallback does
/// not pay for a search each time. Only that thread touches it.
class RecentMisses {
 public:
  /// After this long a call is looked up again, since another process may have built its kernel.
  static constexpr std::time_t seconds_remembered = 60;
  static constexpr std::size_t max_bytes = std::size_t{4} << 20;

  [[nodiscard]] bool contains(std::uint64_t op, Arguments arguments) const {
    if (misses_.empty()) return false;
    const auto found = misses_.find(arguments.hash(op, all_numbers));
    return found != misses_.end() && found->second.op == op && arguments.fit(found->second.key) &&
           now() < forgets_at_;
  }

  void add(std::uint64_t op, Arguments arguments) {
    if (now() >= forgets_at_ || bytes_ > max_bytes) {
      misses_.clear();
      bytes_ = 0;
      forgets_at_ = now() + seconds_remembered;
    }
    Miss& miss = misses_[arguments.hash(op, all_numbers)] = {op, arguments.key(all_numbers)};
    bytes_ += sizeof miss + (miss.key.capacity() * sizeof(std::int64_t));
  }

 private:
  struct Miss {
    std::uint64_t op = 0;
    Arguments::Key key;
  };

  /// Another value of any number may match a guard that fixes it.
  static constexpr std::uint64_t all_numbers = ~std::uint64_t{0};

  static std::time_t now() {
    std::timespec time{};
    ::clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return time.tv_sec;
  }

  std::unordered_map<std::uint64_t, Miss> misses_;  ///< By hash.
  std::size_t bytes_ = 0;
  std::time_t forgets_at_ = 0;
};

}  // namespace kernary
