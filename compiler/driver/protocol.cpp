#include "compiler/driver/protocol.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "cache/base/interruption.h"

namespace kernary::protocol {
namespace {

constexpr std::uint32_t most_parts = 1U << 20;
constexpr std::uint32_t longest_part = 1U << 30;

/// Repeats `move(done)`, a send or a receive that does not block, until `size` bytes have moved.
template <class Move>
bool transfer(int socket, short event, std::size_t size, Deadline deadline, Move move) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = move(done);
    if (count > 0) {
      done += count;
      continue;
    }
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) return false;
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0) return false;
    pollfd watched{socket, event, 0};
    if (::poll(&watched, 1, static_cast<int>(std::min(left, interruption_delay).count())) <= 0) {
      throw_if_interrupted();
    }
  }
  return true;
}

bool receive_bytes(int socket, void* bytes, std::size_t size, Deadline deadline) {
  return transfer(socket, POLLIN, size, deadline, [&](std::size_t done) {
    return ::recv(socket, static_cast<char*>(bytes) + done, size - done, MSG_DONTWAIT);
  });
}

}  // namespace

bool send(int socket, const Message& message, Deadline deadline) {
  std::string bytes;
  const auto append_length = [&](std::size_t length) {
    const auto word = static_cast<std::uint32_t>(length);
    bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
  };
  append_length(message.size());
  for (const std::string& part : message) {
    append_length(part.size());
    bytes += part;
  }
  return transfer(socket, POLLOUT, bytes.size(), deadline, [&](std::size_t done) {
    return ::send(socket, bytes.data() + done, bytes.size() - done, MSG_DONTWAIT | MSG_NOSIGNAL);
  });
}

std::optional<Message> receive(int socket, Deadline deadline) {
  std::uint32_t length = 0;
  const auto receive_length = [&](std::uint32_t limit) {
    return receive_bytes(socket, &length, sizeof length, deadline) && length <= limit;
  };
  if (!receive_length(most_parts)) return std::nullopt;
  Message message(length);
  for (std::string& part : message) {
    if (!receive_length(longest_part)) return std::nullopt;
    part.resize(length);
    if (!receive_bytes(socket, part.data(), part.size(), deadline)) return std::nullopt;
  }
  return message;
}

}  // namespace kernary::protocol
