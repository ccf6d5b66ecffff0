#pragma once

#include <kernary/error.h>

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kernary::remote {

/// The server is slow, is down, or does not speak its protocol.
class Outage : public Error {
 public:
  explicit Outage(const std::string& message) : Error(message, ErrorCode::io) {}
};

/// The server serves reads, but has refused a write, as a replica does.
class WriteRefused : public Outage {
 public:
  using Outage::Outage;
};

struct Blob {
  std::string key;
  std::string value;
  std::chrono::milliseconds lifetime;  ///< 0 removes the key.
};

/// All that a kind of remote must provide: strings under keys, which expire. Trust, leases and the
/// handling of failures are built on it, in `Remote`.
///
/// Each method waits for a bounded time, and throws an `Outage` on any failure. It must be safe to
/// share between threads, and with a forked child.
class BlobStore {
 public:
  BlobStore() = default;
  BlobStore(const BlobStore&) = delete;
  BlobStore& operator=(const BlobStore&) = delete;
  virtual ~BlobStore() = default;

  /// A value or nothing for each key.
  virtual std::vector<std::optional<std::string>> get(std::span<const std::string> keys) = 0;
  /// Writes them in order.
  virtual void put(std::span<const Blob> blobs) = 0;
  /// Writes it unless the key has a value, as one step. Returns whether it did.
  virtual bool put_if_absent(const Blob& blob) = 0;
  /// Makes each key last for at least `lifetime`. Returns the keys that have no value.
  virtual std::vector<std::string> extend(std::span<const std::string> keys,
                                          std::chrono::milliseconds lifetime) = 0;
};

}  // namespace kernary::remote
