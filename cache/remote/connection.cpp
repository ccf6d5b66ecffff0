#include "cache/remote/connection.h"

#include <hiredis/hiredis.h>

#include <algorithm>

#include "cache/base/fork.h"
#include "cache/base/text.h"
#include "cache/remote/tls.h"

namespace kernary::remote {
namespace {

constexpr std::size_t most_reply_bytes = std::size_t{256} << 20;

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
    : transport_(address.uses_tls ? connect_with_tls(address, deadline)
                                  : std::make_unique<Socket>(address, deadline)),
      reader_(make_reader(), redisReaderFree) {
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
  transport_->send(bytes, deadline);
  std::vector<Reply> replies;
  while (replies.size() < commands.size()) replies.push_back(receive(deadline));
  return replies;
}

Reply Connection::receive(Deadline deadline) {
  for (std::size_t total = 0; total <= most_reply_bytes;) {
    void* parsed = nullptr;
    if (redisReaderGetReply(reader_.get(), &parsed) != REDIS_OK) break;
    if (parsed != nullptr) {
      const std::unique_ptr<void, void (*)(void*)> owner(parsed, freeReplyObject);
      return reply_of(*static_cast<const redisReply*>(parsed));
    }
    const std::string bytes = transport_->receive(deadline);
    redisReaderFeed(reader_.get(), bytes.data(), bytes.size());
    total += bytes.size();
  }
  fail<Outage>("it does not answer as Redis does");
}

}  // namespace kernary::remote
