#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "cache/remote/blob_store.h"
#include "cache/remote/circuit_breaker.h"

namespace kernary::remote {

/// Keeps the keys that a process uses from expiring, on a thread of its own. It never warns, since
/// no call depends on it. Safe to share between threads, but not with a forked child.
class Renewer {
 public:
  /// Makes a key's value again, for a server that has lost it. Empty if that cannot be done.
  using Refill = std::function<std::string()>;
  using Keys = std::map<std::string, Refill>;

  struct Settings {
    BlobStore* store = nullptr;
    const CircuitBreaker* callers = nullptr;  ///< A server that has failed them is left alone.
    std::chrono::milliseconds expiry{};
    std::chrono::milliseconds retry{};
  };

  Renewer() = default;
  Renewer(const Renewer&) = delete;
  Renewer& operator=(const Renewer&) = delete;
  /// Gives a renewal that is under way a moment to finish.
  ~Renewer();

  /// Renews the keys now, and then four times in each period of expiry. `list` runs on the
  /// renewer's thread, and adds them to its argument. `settings` must always be the same.
  void add(const Settings& settings, std::function<void(Keys&)> list);
  /// Returns when all that was added has been renewed once, or given up.
  void wait();

 private:
  void work(const Settings& settings, const std::stop_token& stop);
  [[nodiscard]] bool is_idle() const { return added_.empty() && !is_busy_; }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<std::function<void(Keys&)>> added_;
  bool is_busy_ = false;
  std::jthread thread_;
};

}  // namespace kernary::remote
