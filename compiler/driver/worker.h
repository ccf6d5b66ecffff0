#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

#include "cache/base/files.h"
#include "compiler/driver/protocol.h"

namespace kernary {

/// KERNARY_COMPILE_TIMEOUT, or its default.
std::chrono::seconds compile_time_limit();

/// A compiler's process. Ends with this object.
class Worker {
 public:
  /// `command` is the program's path, then its arguments.
  explicit Worker(std::vector<std::string> command);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  /// False once it has exited.
  [[nodiscard]] bool is_usable() const;
  /// Throws a `CompileError`, and stops the process, if it crashes or passes the time limit.
  protocol::Message ask(const protocol::Message& request, std::chrono::seconds limit);

 private:
  /// Returns the status that `waitpid` gave.
  int stop();

  pid_t process_ = 0;
  Descriptor socket_;
  Descriptor errors_;  ///< Its standard error.
};

/// How long a worker may stay idle before it is ended.
inline constexpr std::chrono::seconds worker_idle_limit{5};

/// The workers of one program. They start when they are needed, and end with the pool or after
/// `worker_idle_limit`. Safe to share between threads.
class WorkerPool {
 public:
  /// `command` is the program's path, then its arguments. The pool starts a worker only while the
  /// process has fewer than `most_workers`, counting those of every pool.
  explicit WorkerPool(std::vector<std::string> command, std::size_t most_workers = 1)
      : command_(std::move(command)), most_workers_(most_workers) {}
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool();

  /// Waits for a worker, and then for at most `compile_time_limit()`. Other threads may fork
  /// meanwhile.
  protocol::Message ask(const protocol::Message& request);

 private:
  std::vector<std::string> command_;
  std::size_t most_workers_;
  std::atomic<bool> has_asked_ = false;
};

}  // namespace kernary
