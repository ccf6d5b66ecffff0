#include "cache/remote/client.h"

#include <array>

#include "cache/base/environment.h"
#include "cache/base/text.h"

namespace kernary::remote {

std::optional<std::vector<Reply>> Client::exchange(std::span<const Command> commands) {
  if (Deadline::clock::now() < resumes_.load()) return std::nullopt;
  const ForkWindow window;
  try {
    std::vector<Reply> replies = send(commands);
    heed_errors(commands, replies);
    return replies;
  } catch (const Outage& outage) {
    resumes_ = writes_resume_ = Deadline::clock::now() + address_.retry;
    warn_once(warned_,
              fmt::format("going on without the remote {}: {}", address_.name(), outage.what()));
    return std::nullopt;
  }
}

void Client::probe() {
  const std::array lookup = {Command{"GET", "kernary:probe"}};
  heed_errors(lookup, send(lookup));
}

bool Client::takes_writes() const {
  return !address_.read_only && Deadline::clock::now() >= writes_resume_.load();
}

std::vector<Reply> Client::send(std::span<const Command> commands) {
  const Deadline deadline = Deadline::clock::now() + address_.timeout;
  std::optional<Connection> connection;
  if (const std::scoped_lock lock(idle_->mutex); !idle_->connections.empty()) {
    connection = std::move(idle_->connections.back());
    idle_->connections.pop_back();
  }
  std::optional<std::vector<Reply>> replies;
  try {
    if (connection) replies = connection->exchange(commands, deadline);
  } catch (const Outage&) {
    // Servers drop idle connections, which is no outage.
    if (Deadline::clock::now() >= deadline) throw;
  }
  if (!replies) replies = connection.emplace(address_, deadline).exchange(commands, deadline);
  const std::scoped_lock lock(idle_->mutex);
  idle_->connections.push_back(std::move(*connection));
  return std::move(*replies);
}

void Client::heed_errors(std::span<const Command> commands, std::span<const Reply> replies) {
  std::string_view refusal;
  for (std::size_t i = 0; i < replies.size(); ++i) {
    const std::string& error = replies[i].error;
    // A key of another type is as good as missing, and an upload replaces it.
    if (error.empty() || error == "WRONGTYPE") continue;
    if (error == "NOAUTH") fail<Outage>("it needs a password, given in its URL as :PASSWORD@HOST");
    if (error == "MOVED") fail<Outage>("it is a cluster, and Kernary needs a single server");
    if (commands[i].front() == "GET") fail<Outage>("it answered a lookup with {}", error);
    refusal = error;
  }
  if (refusal.empty()) return;
  writes_resume_ = Deadline::clock::now() + address_.retry;
  warn_once(warned_, fmt::format("not uploading to the remote {}: it answered a write with {}",
                                 address_.name(), refusal));
}

}  // namespace kernary::remote
