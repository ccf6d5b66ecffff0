#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "cache/base/fork.h"
#include "cache/remote/client.h"

namespace kernary::remote {

/// A lease that is not renewed ends after this long.
inline constexpr std::chrono::milliseconds lease_time{3000};

/// Writes to a remote, in order and off the calling path, and keeps leases alive. All that is
/// queued is written before it is destroyed or the process exits. Safe to share between threads.
class Uploader {
 public:
  /// Runs on the uploader's thread, so that packing and signing cost the caller nothing.
  using Upload = std::function<std::vector<Command>()>;

  /// Is renewed while it lives. It then ends once all that was queued before has been written.
  class Lease {
   public:
    Lease(Uploader& uploader, std::string key);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

   private:
    Uploader& uploader_;
    std::string key_;
  };

  /// The client must outlive it.
  explicit Uploader(Client& client);
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  ~Uploader();

  /// It is dropped if the remote takes no writes, or is far behind.
  void queue(Upload upload);
  /// Returns when the queue is empty.
  void flush();
  /// Of every uploader, for a process that is about to end with no exit handlers.
  static void flush_all();

 private:
  class Queue;

  Client& client_;
  PerProcess<Queue> queue_;
};

}  // namespace kernary::remote
