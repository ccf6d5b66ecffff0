#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/remote/address.h"
#include "cache/remote/blob_store.h"
#include "cache/remote/socket.h"

struct redisReader;

namespace kernary::remote {

using Command = std::vector<std::string>;

struct Reply {
  std::optional<std::string> value;  ///< Nothing for nil, or for an error.
  /// An error's first word, such as WRONGPASS. The rest is dropped, as it may quote a password.
  std::string error;
};

/// One connection to a Redis server, for one thread at a time. All that fails throws an `Outage`.
/// hiredis writes and reads the protocol.
class Connection {
 public:
  /// Connects, logs in and selects the database.
  Connection(const Address& address, Deadline deadline);

  /// Sends all of the commands at once, and gives a reply for each. None may give an array.
  std::vector<Reply> exchange(std::span<const Command> commands, Deadline deadline);

 private:
  Reply receive(Deadline deadline);

  std::unique_ptr<Transport> transport_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
};

}  // namespace kernary::remote
