#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>

namespace kernary {

/// Builds that no caller waits for, done one at a time so as to leave the host its cores.
/// Safe to share between threads. Its destructor drops the jobs that have not begun.
class Background {
 public:
  /// How long an optional job waits, so that a short-lived process never starts it.
  static constexpr std::chrono::milliseconds delay_of_optional_jobs{200};

  Background() = default;
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() = default;

  /// Queues the job, unless one with its key is waiting or running. If the last one with its key
  /// failed, throws what that threw instead, once. The destructor lets a running one finish.
  void start(const std::string& key, std::function<void()> job);
  /// For a job that the process can do without. It runs at most once for a key, after all other
  /// jobs. Its failure is ignored, and the destructor interrupts it.
  /// A lazy one starts no thread until its key is asked for again, or `wait` is called.
  void start_optional(const std::string& key, std::function<void()> job, bool is_lazy);
  /// Whether lazy jobs are waiting for that.
  bool is_dormant();
  /// Returns when every job is done. Optional ones begin at once.
  void wait();

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  void wake();
  void wake_for_optional_jobs();
  void work(const std::stop_token& stop);
  void run_next(Lock& lock);
  void run_next_optional(Lock& lock, const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  // The first of either queue may be running.
  std::deque<std::pair<std::string, std::function<void()>>> queue_;
  std::deque<std::pair<Clock::time_point, std::function<void()>>> optional_queue_;
  std::map<std::string, std::exception_ptr> failures_;
  std::set<std::string> optional_keys_;
  std::jthread thread_;
};

}  // namespace kernary
