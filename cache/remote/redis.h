#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "cache/base/fork.h"
#include "cache/remote/blob_store.h"
#include "cache/remote/connection.h"

namespace kernary::remote {

/// A Redis or Valkey server, reached over a pool of connections.
class Redis final : public BlobStore {
 public:
  /// Connects to nothing yet.
  explicit Redis(Address address) : address_(std::move(address)) {}

  std::vector<std::optional<std::string>> get(std::span<const std::string> keys) override;
  void put(std::span<const Blob> blobs) override;
  bool put_if_absent(const Blob& blob) override;
  std::vector<std::string> extend(std::span<const std::string> keys,
                                  std::chrono::milliseconds lifetime) override;

 private:
  struct Idle {
    std::mutex mutex;
    std::vector<Connection> connections;
  };

  std::vector<Reply> exchange(std::span<const Command> commands);
  std::vector<Reply> send(std::span<const Command> commands);
  std::optional<Connection> take_idle_connection();
  void drop_idle_connections();

  Address address_;
  PerProcess<Idle> idle_;
};

}  // namespace kernary::remote
