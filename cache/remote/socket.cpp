#include "cache/remote/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <future>
#include <memory>
#include <system_error>
#include <thread>

#include "cache/base/interruption.h"
#include "cache/base/start_thread.h"
#include "cache/base/text.h"
#include "cache/remote/blob_store.h"

namespace kernary::remote {
namespace {

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

[[noreturn]] void fail_on_socket(int code) {
  fail<Outage>("{}", std::generic_category().message(code));
}

Addresses look_up(const std::string& host, int port, int flags) {
  const addrinfo wanted{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int status = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found);
  return {status == 0 ? found : nullptr, ::freeaddrinfo};
}

Addresses resolve(const Address& address, Deadline deadline) {
  if (auto numeric = look_up(address.host, address.port, AI_NUMERICHOST)) return numeric;
  // The resolver takes no deadline, so it gets a thread that can be left behind.
  std::packaged_task<Addresses()> task(
      [host = address.host, port = address.port] { return look_up(host, port, 0); });
  std::future<Addresses> answer = task.get_future();
  try {
    start_thread(std::move(task)).detach();
  } catch (const std::system_error& error) {
    fail<Outage>("there is no thread to resolve its host's name: {}", error.what());
  }
  while (answer.wait_until(std::min(deadline, Deadline::clock::now() + interruption_delay)) !=
         std::future_status::ready) {
    if (Deadline::clock::now() >= deadline)
      fail<Outage>("its host's name was not resolved in time");
    throw_if_interrupted();
  }
  Addresses found = answer.get();
  if (!found) fail<Outage>("its host's name is unknown");
  return found;
}

void wait_for(const Descriptor& socket, std::int16_t events, Deadline deadline) {
  pollfd wanted{.fd = socket.get(), .events = events};
  while (true) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - Deadline::clock::now());
    if (left.count() <= 0) fail<Outage>("it did not answer in time");
    if (::poll(&wanted, 1, static_cast<int>(std::min(left, interruption_delay).count())) > 0)
      return;
    throw_if_interrupted();
  }
}

Descriptor connect_to_host(const Address& address, Deadline deadline) {
  const Addresses addresses = resolve(address, deadline);
  int error = 0;
  for (const addrinfo* each = addresses.get(); each != nullptr; each = each->ai_next) {
    Descriptor socket(::socket(each->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    error = socket && ::connect(socket.get(), each->ai_addr, each->ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
      wait_for(socket, POLLOUT, deadline);
      socklen_t size = sizeof error;
      ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    }
    if (error != 0) continue;
    const int on = 1;
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return socket;
  }
  fail_on_socket(error);
}

Descriptor connect_to_path(const std::string& path, Deadline deadline) {
  sockaddr_un name{};
  name.sun_family = AF_UNIX;
  path.copy(name.sun_path, sizeof name.sun_path - 1);
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) fail_on_socket(errno);
  while (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) {
    // There is no event for room in a full backlog.
    if (errno != EAGAIN || Deadline::clock::now() >= deadline) fail_on_socket(errno);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    throw_if_interrupted();
  }
  return socket;
}

}  // namespace

Socket::Socket(const Address& address, Deadline deadline)
    : descriptor_(address.socket_path.empty() ? connect_to_host(address, deadline)
                                              : connect_to_path(address.socket_path, deadline)) {}

void Socket::send(std::string_view bytes, Deadline deadline) {
  while (!bytes.empty()) {
    wait_for(descriptor_, POLLOUT, deadline);
    const ssize_t count = ::send(descriptor_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN && errno != EINTR) fail_on_socket(errno);
    if (count > 0) bytes.remove_prefix(count);
  }
}

std::string Socket::receive(Deadline deadline) {
  std::array<char, 1 << 14> buffer{};
  while (true) {
    wait_for(descriptor_, POLLIN, deadline);
    const ssize_t count = ::recv(descriptor_.get(), buffer.data(), buffer.size(), 0);
    if (count > 0) return {buffer.data(), static_cast<std::size_t>(count)};
    if (count == 0) fail<Outage>("it closed the connection");
    if (errno != EAGAIN && errno != EINTR) fail_on_socket(errno);
  }
}

}  // namespace kernary::remote
