#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "cache/base/files.h"
#include "cache/base/fork.h"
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

/// Workers of one program: as many as there are threads asking at once. Safe to share.
class WorkerPool {
 public:
  explicit WorkerPool(std::vector<std::string> command) : command_(std::move(command)) {}

  /// Waits for at most `compile_time_limit()`, and lets other threads fork meanwhile.
  protocol::Message ask(const protocol::Message& request);

 private:
  struct Idle {
    std::mutex mutex;
    std::vector<std::unique_ptr<Worker>> workers;
  };

  std::unique_ptr<Worker> take();

  std::vector<std::string> command_;
  PerProcess<Idle> idle_;
};

}  // namespace kernary
