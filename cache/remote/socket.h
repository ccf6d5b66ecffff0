#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "cache/base/files.h"
#include "cache/remote/address.h"

namespace kernary::remote {

using Deadline = std::chrono::steady_clock::time_point;

/// Bytes to and from a server, for one thread at a time. All that fails throws an `Outage`.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  virtual void send(std::string_view bytes, Deadline deadline) = 0;
  /// Waits for at least one byte.
  virtual std::string receive(Deadline deadline) = 0;
};

/// A TCP or Unix socket. hiredis has its own, but that has no deadline for a name lookup or a
/// trickling reply, and raises SIGPIPE in the host.
class Socket final : public Transport {
 public:
  Socket(const Address& address, Deadline deadline);

  void send(std::string_view bytes, Deadline deadline) override;
  std::string receive(Deadline deadline) override;

 private:
  Descriptor descriptor_;
};

}  // namespace kernary::remote
