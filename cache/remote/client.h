#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "cache/base/fork.h"
#include "cache/remote/connection.h"

namespace kernary::remote {

/// A server that may fail at any time. A failure costs one bounded wait and one warning, and then
/// the server is left alone for a while. Safe to share between threads.
class Client {
 public:
  /// Connects to nothing yet.
  explicit Client(Address address) : address_(std::move(address)) {}

  [[nodiscard]] const Address& address() const { return address_; }

  /// A reply for each command. Nothing if the server fails, or is being left alone.
  std::optional<std::vector<Reply>> exchange(std::span<const Command> commands);

  /// Throws an `Outage` unless the server answers a lookup now.
  void probe();

  /// False for a while after the server has failed, or has refused a write as a replica does.
  [[nodiscard]] bool takes_writes() const;

 private:
  struct Idle {
    std::mutex mutex;
    std::vector<Connection> connections;
  };

  std::vector<Reply> send(std::span<const Command> commands);
  void heed_errors(std::span<const Command> commands, std::span<const Reply> replies);

  Address address_;
  PerProcess<Idle> idle_;
  std::atomic<Deadline> resumes_{};
  std::atomic<Deadline> writes_resume_{};
  std::atomic<bool> warned_ = false;
};

}  // namespace kernary::remote
