#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string_view>
#include <thread>

#include "cache/base/files.h"
#include "cache/base/fork.h"

namespace kernary {

/// Lets one thread of one process at a time do the work that has some name. The kernel releases it
/// when its owner dies. It only saves work, so whoever cannot get it goes on without.
///
/// All names share one empty file, as ranges of its bytes. An owner lengthens its range a few times
/// a second, so waiters can tell a slow owner from a stopped one, on any machine or in any
/// container.
class FileLock {
 public:
  /// Waits for at most `timeout`, and calls `while_waiting`, which may throw, many times a second.
  /// Past an owner that has stopped, the waiters take turns among themselves.
  FileLock(const std::filesystem::path& file, std::string_view name,
           std::chrono::milliseconds timeout, const std::function<void()>& while_waiting = {});
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  void start_heartbeat(std::int64_t start);

  Descriptor file_;
  /// The lock lasts while any copy of the descriptor does.
  ForkHook close_in_child_{{ForkHook::When::in_child, [this] { file_ = Descriptor(); }}};
  std::jthread heartbeat_;
};

}  // namespace kernary
