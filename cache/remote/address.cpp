#include "cache/remote/address.h"

#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <optional>

#include "cache/base/quantities.h"
#include "cache/base/text.h"

namespace kernary::remote {
namespace {

[[noreturn]] void fail_on_url(std::string_view cause) {
  fail(
      "the remote's URL {}. After redis://, or rediss:// for TLS, comes\n"
      "  [[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?OPTIONS]\n"
      "  and after unix:// comes [[USER]:PASSWORD@]/PATH[?OPTIONS]",
      cause);
}

/// -1 unless the text is a number from 0 to `most`.
int number_up_to(int most, std::string_view digits) {
  const std::int64_t value = parse_integer(digits).value_or(-1);
  return value < 0 || value > most ? -1 : static_cast<int>(value);
}

/// A % that starts no escape stands for itself, as it does in a password that was pasted in.
std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::string_view digits = text.substr(i + 1, 2);
    unsigned char code = 0;
    const bool is_escape =
        text[i] == '%' && digits.size() == 2 &&
        std::from_chars(digits.begin(), digits.end(), code, 16).ptr == digits.end();
    decoded += is_escape ? static_cast<char>(code) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

/// Removes the first separator and all after it from `text`, and returns what was after it.
std::optional<std::string_view> cut_after(std::string_view& text, char separator,
                                          std::size_t from = 0) {
  const std::size_t at = text.find(separator, from);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(at + 1);
  text = text.substr(0, at);
  return rest;
}

void read_database(std::string_view text, Address& address) {
  address.database = number_up_to(INT_MAX, text);
  if (address.database < 0) fail_on_url("needs a number for its database");
}

void read_option(std::string_view name, Address& address) {
  const std::string_view value = cut_after(name, '=').value_or("");
  if (name == "read_only") {
    address.read_only = value.empty() || value == "true" || value == "1";
    if (!address.read_only && value != "false" && value != "0") {
      fail("the remote's option read_only must be true or false");
    }
    return;
  }
  if (name == "db") return read_database(value, address);
  if (std::string* file = name == "cacert" ? &address.authorities_file
                          : name == "cert" ? &address.certificate_file
                          : name == "key"  ? &address.key_file
                                           : nullptr) {
    if (!address.uses_tls) fail("the remote's option {} needs a URL that starts rediss://", name);
    if (value.empty()) fail("the remote's option {} needs the path of a file", name);
    *file = percent_decoded(value);
    return;
  }
  std::chrono::milliseconds* time = name == "expiry"    ? &address.expiry
                                    : name == "timeout" ? &address.timeout
                                    : name == "retry"   ? &address.retry
                                                        : nullptr;
  if (time == nullptr) {
    // It is not quoted, as it may be part of a password.
    fail(
        "the remote's URL has an unknown option; there are read_only, expiry, timeout, retry, db, "
        "cacert, cert and key{}",
        suggestion(name, {"read_only", "expiry", "timeout", "retry", "cacert", "cert"}));
  }
  *time = std::chrono::ceil<std::chrono::milliseconds>(
      parse_duration(value, fmt::format("the remote's {}", name)));
  if (time->count() <= 0 || *time > std::chrono::years(100)) {
    fail("the remote's {} must be from 1ms to 100 years", name);
  }
}

void read_host_and_port(std::string_view text, Address& address) {
  const bool is_ipv6 = text.starts_with('[') && text.find(']') != std::string_view::npos;
  if (const auto port = cut_after(text, ':', is_ipv6 ? text.find(']') : 0)) {
    address.port = number_up_to(65535, *port);
    if (address.port < 1) fail_on_url("needs a port from 1 to 65535");
  }
  address.host = is_ipv6 ? text.substr(1, text.size() - 2) : text;
  const auto is_of_a_host = [](char c) {
    return is_word_part(c) || c == '.' || c == '-' || c == ':' || c == '%';
  };
  if (address.host.empty() || !std::ranges::all_of(address.host, is_of_a_host)) {
    fail_on_url("needs a host's name or address");
  }
}

void read_socket_path(std::string_view text, Address& address) {
  address.socket_path = percent_decoded(text);
  if (!text.starts_with('/') || address.socket_path.find('\0') != std::string::npos) {
    fail_on_url("needs the absolute path of a socket");
  }
  if (address.socket_path.size() >= sizeof sockaddr_un::sun_path) {
    fail("the path of the remote's socket can have {} bytes", sizeof sockaddr_un::sun_path - 1);
  }
}

}  // namespace

Address Address::parse(std::string_view url) {
  std::string_view scheme = trim(url);
  url = cut_after(scheme, ':').value_or("");
  Address address;
  address.uses_tls = scheme == "rediss" || scheme == "valkeys";
  const bool is_unix = scheme == "unix";
  if (!url.starts_with("//") ||
      !(address.uses_tls || is_unix || scheme == "redis" || scheme == "valkey")) {
    fail_on_url("has no known scheme");
  }
  url.remove_prefix(2);

  // The last one, so that a password needs no escapes.
  const std::size_t at = url.rfind(is_unix ? "@/" : "@");
  if (at != std::string_view::npos) {
    std::string_view user = url.substr(0, at);
    const auto password = cut_after(user, ':');
    address.password = percent_decoded(password.value_or(user));
    if (password) address.user = percent_decoded(user);
    url.remove_prefix(at + 1);
  }
  const std::string_view options = cut_after(url, '?').value_or("");
  if (is_unix) {
    read_socket_path(url, address);
  } else {
    const std::string_view database = cut_after(url, '/').value_or("");
    read_host_and_port(url, address);
    if (!database.empty()) read_database(database, address);
  }
  for (const std::string_view option : split(options, '&')) read_option(option, address);
  if (!address.key_file.empty() && address.certificate_file.empty()) {
    fail("the remote's option key needs the option cert");
  }
  return address;
}

std::string Address::name() const {
  if (!socket_path.empty()) {
    return "unix://" + socket_path + (database != 0 ? fmt::format("?db={}", database) : "");
  }
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return fmt::format("{}://{}:{}{}", uses_tls ? "rediss" : "redis",
                     is_ipv6 ? "[" + host + "]" : host, port,
                     database != 0 ? fmt::format("/{}", database) : "");
}

}  // namespace kernary::remote
