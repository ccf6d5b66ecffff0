#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>

namespace kernary {

/// Builds that no caller waits for, done one at a time so as to leave the host its cores.
/// Safe to share between threads. Its destructor finishes the build in hand and drops the rest.
class Background {
 public:
  Background() = default;
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background();

  /// Queues the job, unless one with its key is waiting or running. If the last one with its key
  /// failed, throws what that threw instead, once.
  void start(const std::string& key, std::function<void()> job);
  void wait();

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<std::string, std::function<void()>>> queue_;  ///< The first may be running.
  std::map<std::string, std::exception_ptr> failures_;
  bool stopping_ = false;
  std::jthread thread_;
};

}  // namespace kernary
