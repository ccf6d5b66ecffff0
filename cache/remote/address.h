#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace kernary::remote {

/// All that a remote's URL says:
///     redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?OPTION&...], or rediss:// for TLS
///     unix://[[USER]:PASSWORD@]/PATH[?OPTION&...]
struct Address {
  /// Throws, with a message that quotes nothing which could be a password.
  static Address parse(std::string_view url);

  /// For messages: the URL with no credentials or options.
  [[nodiscard]] std::string name() const;

  std::string user;
  std::string password;
  std::string host;
  int port = 6379;
  std::string socket_path;  ///< Of a Unix socket, in place of the host and port.
  int database = 0;

  bool uses_tls = false;
  // PEM files.
  std::string authorities_file;  ///< Empty for the system's certificate authorities.
  std::string certificate_file;  ///< The client's, if the server asks for one.
  std::string key_file;          ///< Empty if the certificate's file holds its key.

  bool read_only = false;
  /// How long the server keeps what is uploaded.
  std::chrono::milliseconds expiry = std::chrono::days(30);
  /// For connecting, with the name lookup and logging in, and again for each exchange.
  std::chrono::milliseconds timeout = std::chrono::seconds(1);
  /// How long a remote that has failed is left alone.
  std::chrono::milliseconds retry = std::chrono::minutes(1);
};

}  // namespace kernary::remote
