#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace kernary::remote {

/// All that a remote's URL says: redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?OPTION&...].
struct Address {
  /// Throws, with a message that quotes nothing which could be a password.
  static Address parse(std::string_view url);

  /// For messages: the URL with no credentials or options.
  [[nodiscard]] std::string name() const;

  std::string user;
  std::string password;
  std::string host;
  int port = 6379;
  int database = 0;

  bool read_only = false;
  /// How long the server keeps what is uploaded.
  std::chrono::milliseconds expiry = std::chrono::days(30);
  /// For one exchange, with the name lookup and connecting.
  std::chrono::milliseconds timeout = std::chrono::seconds(1);
  /// How long a remote that has failed is left alone.
  std::chrono::milliseconds retry = std::chrono::minutes(1);
};

}  // namespace kernary::remote
