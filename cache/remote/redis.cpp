#include "cache/remote/redis.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "cache/base/text.h"

namespace kernary::remote {
namespace {

// Commands go in batches, so that each exchange fits its deadline on a slow link.
constexpr std::size_t most_batch_bytes = 1 << 18;
constexpr std::size_t most_batch_commands = 256;

std::size_t first_batch_size(std::span<const Command> commands) {
  std::size_t count = 0;
  for (std::size_t bytes = 0;
       count < std::min(commands.size(), most_batch_commands) && bytes < most_batch_bytes;
       ++count) {
    for (const std::string& word : commands[count]) bytes += word.size();
  }
  return count;
}

std::vector<Command> one_for_each(const char* verb, std::span<const std::string> keys) {
  std::vector<Command> commands;
  commands.reserve(keys.size());
  for (const std::string& key : keys) commands.push_back({verb, key});
  return commands;
}

Command write_command(const Blob& blob) {
  if (blob.lifetime.count() == 0) return {"DEL", blob.key};
  return {"SET", blob.key, blob.value, "PX", std::to_string(blob.lifetime.count())};
}

void throw_on_error(const Command& command, const Reply& reply) {
  // A key of another type is as good as missing, and an upload replaces it.
  if (reply.error.empty() || reply.error == "WRONGTYPE") return;
  if (reply.error == "NOAUTH") {
    fail<Outage>("it needs a password, given in its URL as :PASSWORD@HOST");
  }
  if (reply.error == "MOVED") fail<Outage>("it is a cluster, and Kernary needs a single server");
  if (command.front() == "GET") fail<Outage>("it answered a lookup with {}", reply.error);
  fail<WriteRefused>("it answered a write with {}", reply.error);
}

/// After a failover, the server's name leads to the new primary, and only new connections do.
bool is_from_a_replica(const Reply& reply) {
  return reply.error == "READONLY" || reply.error == "MASTERDOWN";
}

}  // namespace

std::vector<std::optional<std::string>> Redis::get(std::span<const std::string> keys) {
  std::vector<std::optional<std::string>> values;
  for (Reply& reply : exchange(one_for_each("GET", keys))) values.push_back(std::move(reply.value));
  return values;
}

void Redis::put(std::span<const Blob> blobs) {
  std::vector<Command> commands;
  std::ranges::transform(blobs, std::back_inserter(commands), write_command);
  exchange(commands);
}

bool Redis::put_if_absent(const Blob& blob) {
  Command command = write_command(blob);
  command.emplace_back("NX");
  return exchange({&command, 1}).front().value.has_value();
}

// PEXPIRE's option GT would do this in one step, but only from Redis 7.
std::vector<std::string> Redis::extend(std::span<const std::string> keys,
                                       std::chrono::milliseconds lifetime) {
  constexpr std::int64_t no_such_key = -2;
  const std::vector<Reply> times_left = exchange(one_for_each("PTTL", keys));
  std::vector<std::string> missing;
  std::vector<Command> commands;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const std::int64_t left = parse_integer(times_left[i].value.value_or("")).value_or(0);
    if (left == no_such_key) missing.push_back(keys[i]);
    if (left >= 0 && left < lifetime.count()) {
      commands.push_back({"PEXPIRE", keys[i], std::to_string(lifetime.count())});
    }
  }
  exchange(commands);
  return missing;
}

std::vector<Reply> Redis::exchange(std::span<const Command> commands) {
  std::vector<Reply> replies;
  while (replies.size() < commands.size()) {
    const std::span<const Command> rest = commands.subspan(replies.size());
    for (Reply& reply : send(rest.first(first_batch_size(rest)))) {
      throw_on_error(commands[replies.size()], reply);
      replies.push_back(std::move(reply));
    }
  }
  return replies;
}

std::vector<Reply> Redis::send(std::span<const Command> commands) {
  const auto finish = [&](Connection& connection, std::vector<Reply> replies) {
    const std::scoped_lock lock(idle_->mutex);
    idle_->connections.push_back(std::move(connection));
    return replies;
  };
  // An idle connection may have been closed, or silently forgotten by a NAT on the way. Neither is
  // an outage, so it gets half of the time, and then a new one is tried.
  if (std::optional<Connection> idle = take_idle_connection()) {
    try {
      auto replies = idle->exchange(commands, Deadline::clock::now() + address_.timeout / 2);
      if (std::ranges::none_of(replies, is_from_a_replica))
        return finish(*idle, std::move(replies));
    } catch (const Outage&) {  // NOLINT(bugprone-empty-catch): see above.
    }
    drop_idle_connections();
  }
  Connection fresh(address_, Deadline::clock::now() + address_.timeout);
  return finish(fresh, fresh.exchange(commands, Deadline::clock::now() + address_.timeout));
}

std::optional<Connection> Redis::take_idle_connection() {
  const std::scoped_lock lock(idle_->mutex);
  if (idle_->connections.empty()) return std::nullopt;
  Connection connection = std::move(idle_->connections.back());
  idle_->connections.pop_back();
  return connection;
}

void Redis::drop_idle_connections() {
  const std::scoped_lock lock(idle_->mutex);
  idle_->connections.clear();
}

}  // namespace kernary::remote
