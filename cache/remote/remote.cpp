#include "cache/remote/remote.h"

#include <algorithm>
#include <thread>

#include "cache/base/environment.h"
#include "cache/base/hash.h"
#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "cache/remote/values.h"
#include "cache/store/store.h"

namespace kernary {
namespace {

using remote::Command;
using remote::Reply;

/// A holder that is alive but has taken this long is not waited for.
constexpr std::chrono::seconds longest_wait_for_a_lease{30};

std::string remote_key(std::string_view kind, std::string_view digest) {
  return fmt::format("kernary:{}:{}:{}", format_version, kind, digest);
}

std::string remote_entry_key(std::string_view guard, std::string_view source,
                             std::string_view target, std::string_view compiler) {
  return remote_key("entry", Hasher().add(guard).add(source).add(target).add(compiler).digest());
}

}  // namespace

std::unique_ptr<Remote> Remote::from_options(const std::string& url, Trust trust,
                                             const std::optional<SecretKey>& signer) {
  const auto named = url.empty() ? environment("KERNARY_REMOTE") : url;
  if (!named) return nullptr;
  return std::make_unique<Remote>(remote::Address::parse(*named), std::move(trust), signer);
}

Remote::Remote(remote::Address address, Trust trust, const std::optional<SecretKey>& signer)
    : trust_(std::move(trust)), signer_(signer), client_(std::move(address)) {
  // So a signer demands signatures too. It would else put its name to whatever it was handed.
  if (signer_) trust_.add(signer_->public_key());
}

bool Remote::may_write() const {
  // A machine that would refuse its own uploads must not replace signed ones with them.
  return (signer_ || !trust_.demands_signatures()) && client_.takes_writes();
}

std::vector<Reply> Remote::get(std::vector<std::string> keys) {
  std::vector<Command> commands;
  commands.reserve(keys.size());
  for (std::string& key : keys) commands.push_back({"GET", std::move(key)});
  return client_.exchange(commands).value_or(std::vector<Reply>(commands.size()));
}

template <class Record>
std::optional<Record> Remote::accepted(const Reply& reply) {
  try {
    if (reply.value) return remote::unpack<Record>(*reply.value, trust_, "a kernel in " + name());
  } catch (const Error& refusal) {
    warn_once(has_refused_, refusal.what());
  }
  return std::nullopt;
}

// A signature does not cover the key that a value is under, so each is checked to be the one asked
// for.

std::optional<Artifact> Remote::accepted_artifact(const Reply& reply, std::string_view key) {
  auto artifact = accepted<Artifact>(reply);
  return artifact && artifact->key == key ? std::move(artifact) : std::nullopt;
}

std::vector<Entry> Remote::entries(std::string_view guard, std::string_view source,
                                   std::span<const std::string> targets,
                                   std::string_view compiler) {
  std::vector<std::string> keys;
  for (const std::string& target : targets) {
    keys.push_back(remote_entry_key(guard, source, target, compiler));
  }
  std::vector<Entry> found;
  for (const Reply& reply : get(std::move(keys))) {
    auto entry = accepted<Entry>(reply);
    if (entry && entry->guard == guard && entry->source == source &&
        std::ranges::count(targets, entry->target) != 0) {
      found.push_back(std::move(*entry));
    }
  }
  return found;
}

std::optional<Artifact> Remote::artifact(std::string_view key) {
  return accepted_artifact(get({remote_key("artifact", key)}).front(), key);
}

std::vector<std::string> Remote::artifacts_of(std::string_view program) {
  const auto key = get({remote_key("program", program)}).front().value;
  return key ? std::vector{*key} : std::vector<std::string>();
}

Remote::Turn Remote::await_turn(std::string_view key) {
  const std::string lease = remote_key("lease", key);
  const auto limit = std::chrono::steady_clock::now() + longest_wait_for_a_lease;
  for (std::chrono::milliseconds pause{4};; pause = std::min(2 * pause, interruption_delay)) {
    const bool asks = may_write();
    const Command take = {"SET", lease, "1",
                          "NX",  "PX",  std::to_string(remote::lease_time.count())};
    // In this order, because a holder uploads before it lets go.
    const auto replies = client_.exchange(std::array{asks ? take : Command{"GET", lease},
                                                     Command{"GET", remote_key("artifact", key)}});
    if (!replies) return {};
    const bool has_value = replies->front().value.has_value();
    Turn turn{accepted_artifact(replies->back(), key), asks && has_value};
    const bool is_anothers = asks != has_value && replies->front().error.empty();
    if (turn.artifact || !is_anothers || std::chrono::steady_clock::now() > limit) return turn;
    const ForkWindow window;
    std::this_thread::sleep_for(pause);
    throw_if_interrupted();
  }
}

Artifact Remote::compile_once(std::string_view key, const std::function<Artifact()>& compile) {
  Turn turn = await_turn(key);
  std::optional<remote::Uploader::Lease> lease;
  if (turn.holds_lease) lease.emplace(uploader_, remote_key("lease", key));
  if (turn.artifact) return std::move(*turn.artifact);
  Artifact artifact = compile();
  if (may_write()) {
    uploaded_.contains_else_add(artifact.key);
    uploader_.queue([this, artifact] { return set_artifact(artifact); });
  }
  return artifact;
}

Command Remote::set(std::string key, std::string value) const {
  return {"SET", std::move(key), std::move(value), "PX",
          std::to_string(client_.address().expiry.count())};
}

std::vector<Command> Remote::set_artifact(const Artifact& artifact) const {
  return {set(remote_key("artifact", artifact.key), remote::pack(artifact, signer_)),
          set(remote_key("program", artifact.program), artifact.key)};
}

void Remote::upload(std::shared_ptr<const Artifact> artifact) {
  if (!may_write() || uploaded_.contains_else_add(artifact->key)) return;
  uploader_.queue([this, ours = std::move(artifact)]() -> std::vector<Command> {
    // Replacing it would take away a signature that other machines may need.
    if (!this->artifact(ours->key)) return set_artifact(*ours);
    const std::string expiry = std::to_string(client_.address().expiry.count());
    return {{"PEXPIRE", remote_key("artifact", ours->key), expiry},
            set(remote_key("program", ours->program), ours->key)};
  });
}

void Remote::upload(Entry entry) {
  if (!may_write()) return;
  uploader_.queue([this, entry = std::move(entry)] {
    const std::string value = remote::pack(entry, signer_);
    const auto set_for = [&](std::string_view compiler) {
      return set(remote_entry_key(entry.guard, entry.source, entry.target, compiler), value);
    };
    return std::vector{set_for(entry.compiler), set_for("")};
  });
}

}  // namespace kernary
