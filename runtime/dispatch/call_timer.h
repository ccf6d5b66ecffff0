#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kernary {

/// Times the launches of one call, for every `Profiler` that lives.
class CallTimer {
 public:
  struct Launch {
    std::size_t step;
    std::string_view function;
    std::string_view artifact;
    std::int64_t units;
    bool is_parallel;
  };

  /// All that profiling costs a call while it is off.
  static bool is_wanted() { return profilers.load(std::memory_order_relaxed) != 0; }
  /// If KERNARY_PROFILE is 1, profiles the rest of the process, and reports when it exits.
  static void start_if_environment_asks();

  explicit CallTimer(std::size_t launch_count);

  /// For a launch that has just ended, and that started when the one before it ended.
  void lap(const Launch& launch);
  /// For a launch that its device has timed.
  void add(const Launch& launch, std::chrono::nanoseconds time);
  void report(const std::string& op) const;

 private:
  friend class Profiler;
  using Clock = std::chrono::steady_clock;

  static inline constinit std::atomic<int> profilers = 0;

  std::vector<std::pair<Launch, std::chrono::nanoseconds>> launches_;
  Clock::time_point last_;
};

}  // namespace kernary
