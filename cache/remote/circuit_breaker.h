#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <utility>

namespace kernary::remote {

/// Leaves a server that has failed alone for a while, so that a failure costs one bounded wait and
/// one warning. Safe to share between threads.
class CircuitBreaker {
 public:
  /// With no `server_name`, it never warns.
  CircuitBreaker(std::string server_name, std::chrono::milliseconds rest)
      : server_name_(std::move(server_name)), rest_(rest) {}

  /// Runs the request in a `ForkWindow`. False if it threw an `Outage`, or was not tried.
  bool attempt(const std::function<void()>& request);

  /// False for a while after an outage or a refused write.
  [[nodiscard]] bool allows_writes() const { return Clock::now() >= writes_resume_.load(); }

 private:
  using Clock = std::chrono::steady_clock;

  std::string server_name_;
  std::chrono::milliseconds rest_;
  std::atomic<Clock::time_point> reads_resume_{};
  std::atomic<Clock::time_point> writes_resume_{};
  std::atomic<bool> warned_ = server_name_.empty();
};

}  // namespace kernary::remote
