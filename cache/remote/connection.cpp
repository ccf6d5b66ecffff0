#include "cache/remote/connection.h"

#include <hiredis/hiredis.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <future>

#include "cache/base/fork.h"
#include "cache/base/interruption.h"
#include "cache/base/start_thread.h"
#include "cache/base/text.h"

namespace kernary::remote {
namespace {

constexpr std::size_t most_reply_bytes = std::size_t{256} << 20;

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

Descriptor connect_to(const Address& address, Deadline deadline) {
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

/// One that fails on an array, whose stated length hiredis would allocate unseen.
redisReader* make_reader() {
  redisReader* reader = redisReaderCreate();
  if (reader == nullptr) throw std::bad_alloc();
  const ForkShield shield;
  static redisReplyObjectFunctions without_arrays = [&] {
    redisReplyObjectFunctions functions = *reader->fn;
    functions.createArray = [](const redisReadTask*, auto) -> void* { return nullptr; };
    return functions;
  }();
  reader->fn = &without_arrays;
  return reader;
}

void append_encoded(const Command& command, std::string& bytes) {
  std::vector<const char*> words;
  std::vector<std::size_t> lengths;
  for (const std::string& word : command) {
    words.push_back(word.data());
    lengths.push_back(word.size());
  }
  char* encoded = nullptr;
  const auto length = redisFormatCommandArgv(&encoded, static_cast<int>(words.size()), words.data(),
                                             lengths.data());
  if (length < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(char*)> owner(encoded, redisFreeCommand);
  bytes.append(encoded, length);
}

Reply reply_of(const redisReply& reply) {
  if (reply.type == REDIS_REPLY_NIL) return {};
  if (reply.type == REDIS_REPLY_INTEGER) return {std::to_string(reply.integer), {}};
  std::string text(reply.str, reply.len);
  if (reply.type != REDIS_REPLY_ERROR) return {std::move(text), {}};
  text.erase(std::ranges::find_if(text, [](char c) { return c < 'A' || c > 'Z'; }), text.end());
  return {{}, text.empty() ? "ERR" : text.substr(0, 16)};
}

}  // namespace

Connection::Connection(const Address& address, Deadline deadline)
    : socket_(connect_to(address, deadline)), reader_(make_reader(), redisReaderFree) {
  const auto succeeds = [&](const Command& command) {
    return exchange({&command, 1}, deadline).front().value == "OK";
  };
  Command login = {"AUTH", address.password};
  if (!address.user.empty()) login.insert(login.begin() + 1, address.user);
  // A user who needs no password must still log in, or would act as the default user.
  if (!(address.user.empty() && address.password.empty()) && !succeeds(login)) {
    fail<Outage>("it refused the user or the password");
  }
  if (address.database != 0 && !succeeds({"SELECT", std::to_string(address.database)})) {
    fail<Outage>("it refused to select database {}", address.database);
  }
}

std::vector<Reply> Connection::exchange(std::span<const Command> commands, Deadline deadline) {
  std::string bytes;
  for (const Command& command : commands) append_encoded(command, bytes);
  send(bytes, deadline);
  std::vector<Reply> replies;
  while (replies.size() < commands.size()) replies.push_back(receive(deadline));
  return replies;
}

void Connection::send(std::string_view bytes, Deadline deadline) {
  while (!bytes.empty()) {
    wait_for(socket_, POLLOUT, deadline);
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN && errno != EINTR) fail_on_socket(errno);
    if (count > 0) bytes.remove_prefix(count);
  }
}

Reply Connection::receive(Deadline deadline) {
  std::array<char, 1 << 14> buffer{};
  for (std::size_t total = 0; total <= most_reply_bytes;) {
    void* parsed = nullptr;
    if (redisReaderGetReply(reader_.get(), &parsed) != REDIS_OK) break;
    if (parsed != nullptr) {
      const std::unique_ptr<void, void (*)(void*)> owner(parsed, freeReplyObject);
      return reply_of(*static_cast<const redisReply*>(parsed));
    }
    wait_for(socket_, POLLIN, deadline);
    const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (count == 0) fail<Outage>("it closed the connection");
    if (count < 0 && errno != EAGAIN && errno != EINTR) fail_on_socket(errno);
    if (count < 0) continue;
    redisReaderFeed(reader_.get(), buffer.data(), count);
    total += count;
  }
  fail<Outage>("it does not answer as Redis does");
}

}  // namespace kernary::remote
