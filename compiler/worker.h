#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "cache/files.h"
#include "compiler/protocol.h"

namespace kernary {

/// A compiler's process. Ends with this object.
class Worker {
 public:
  /// `command` is the program's path, then its arguments.
  explicit Worker(std::vector<std::string> command);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  /// False once it has exited, and in a fork of the process that started it.
  [[nodiscard]] bool is_usable() const;
  /// Throws a `CompileError`, and stops the process, if it crashes or passes the time limit.
  protocol::Message ask(const protocol::Message& request, std::chrono::seconds limit);

 private:
  /// Returns the status that `waitpid` gave.
  int stop();

  pid_t owner_;
  pid_t process_ = 0;
  Descriptor socket_;
  Descriptor errors_;  ///< Its standard error.
};

/// Workers of one program: as many as there are threads asking at once. Safe to share.
class WorkerPool {
 public:
  explicit WorkerPool(std::vector<std::string> command) : command_(std::move(command)) {}

  /// The time limit is KERNARY_COMPILE_TIMEOUT seconds.
  protocol::Message ask(const protocol::Message& request);

 private:
  std::unique_ptr<Worker> take();

  std::vector<std::string> command_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace kernary
