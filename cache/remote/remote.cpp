#include "cache/remote/remote.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "cache/base/environment.h"
#include "cache/base/hash.h"
#include "cache/base/interruption.h"
#include "cache/base/start_thread.h"
#include "cache/base/text.h"
#include "cache/remote/redis.h"
#include "cache/remote/values.h"

namespace kernary {
namespace {

using remote::Blob;

/// A holder that is alive but has taken this long is not waited for.
constexpr std::chrono::seconds longest_wait_for_a_lease{30};

/// The number is the format in which that kind of value last changed.
std::string remote_key(std::string_view kind, std::string_view digest, std::int64_t format = 1) {
  return fmt::format("kernary:{}:{}:{}", format, kind, digest);
}

std::string remote_entry_key(std::string_view guard, std::string_view source,
                             std::string_view target, std::string_view compiler,
                             std::int64_t format) {
  return remote_key("entry", Hasher().add(guard).add(source).add(target).add(compiler).digest(),
                    format);
}

/// An entry is filed for its compiler, and again for machines that have none.
std::array<std::string, 2> remote_keys_of(const Entry& e) {
  return {remote_entry_key(e.guard, e.source, e.target, e.compiler, e.format),
          remote_entry_key(e.guard, e.source, e.target, "", e.format)};
}

bool environment_allows_unsigned() {
  const std::string setting = environment("KERNARY_ALLOW_UNSIGNED").value_or("0");
  if (setting == "1" || setting == "true") return true;
  if (setting == "0" || setting == "false") return false;
  fail("KERNARY_ALLOW_UNSIGNED must be 1 or 0, not '{}'", setting);
}

}  // namespace

std::unique_ptr<Remote> Remote::from_options(const std::string& url, const Trust& trust,
                                             const std::optional<SecretKey>& signer,
                                             bool allow_unsigned) {
  const auto named = url.empty() ? environment("KERNARY_REMOTE") : url;
  if (!named) return nullptr;
  const auto address = remote::Address::parse(*named);
  if (!trust.demands_signatures() && !signer && !allow_unsigned && !environment_allows_unsigned()) {
    fail<Untrusted>(
        "the remote {} needs a key to trust or to sign with, because whoever can write to it could "
        "run code here.\n  Make one with `kernary keygen`, and give it to --trust or --sign.\n  "
        "Or, to accept that risk, set KERNARY_ALLOW_UNSIGNED=1 or the option "
        "allow_unsigned (--allow-unsigned).",
        address.name());
  }
  return std::make_unique<Remote>(std::make_unique<remote::Redis>(address), address, trust, signer);
}

Remote::Remote(std::unique_ptr<remote::BlobStore> store, remote::Address address,
               const Trust& trust, const std::optional<SecretKey>& signer)
    : store_(std::move(store)),
      address_(std::move(address)),
      trust_(trust.with(signer)),
      signer_(signer),
      breaker_(address_.name(), address_.retry) {}

void Remote::probe() { store_->get(std::array{std::string("kernary:probe")}); }

bool Remote::may_write() const {
  // A machine that would refuse its own uploads must not replace signed ones with them.
  return (signer_ || !trust_.demands_signatures()) && !address_.read_only &&
         breaker_.allows_writes();
}

bool Remote::may_upload(const Entry& entry) const {
  return entry.weights.empty() && entry.format == format_version && trust_.accepts(entry.origin);
}

Remote::Values Remote::get(std::span<const std::string> keys) {
  Values values(keys.size());
  breaker_.attempt([&] { values = store_->get(keys); });
  return values;
}

void Remote::put(std::span<const Blob> blobs) {
  if (may_write()) breaker_.attempt([&] { store_->put(blobs); });
}

template <class Record>
std::optional<Record> Remote::accepted(const std::optional<std::string>& value) {
  try {
    if (value) return remote::unpack<Record>(*value, trust_, "a kernel in " + name());
  } catch (const Error& refusal) {
    warn_once(has_refused_, refusal.what());
  }
  return std::nullopt;
}

// A signature does not cover the key that a value is under, so each value is checked to be the one
// that was asked for.

std::optional<Artifact> Remote::accepted_artifact(const std::optional<std::string>& value,
                                                  std::string_view key) {
  auto artifact = accepted<Artifact>(value);
  return artifact && artifact->key == key ? std::move(artifact) : std::nullopt;
}

std::vector<Entry> Remote::entries(std::string_view guard, std::string_view source,
                                   std::span<const std::string> targets,
                                   std::string_view compiler) {
  std::vector<std::string> keys;
  // An earlier release is another compiler, so only a machine with none takes its entries.
  for (std::int64_t format = compiler.empty() ? 1 : format_version; format <= format_version;
       ++format) {
    for (const std::string& target : targets) {
      keys.push_back(remote_entry_key(guard, source, target, compiler, format));
    }
  }
  std::vector<Entry> found;
  for (const auto& value : get(keys)) {
    auto entry = accepted<Entry>(value);
    if (entry && entry->guard == guard && entry->source == source && entry->weights.empty() &&
        std::ranges::count(targets, entry->target) != 0) {
      found.push_back(std::move(*entry));
    }
  }
  return found;
}

std::optional<Artifact> Remote::artifact(std::string_view key) {
  return std::move(artifacts(std::array{std::string(key)}).front());
}

std::vector<std::optional<Artifact>> Remote::artifacts(std::span<const std::string> keys) {
  std::vector<std::string> names;
  for (const std::string& key : keys) names.push_back(remote_key("artifact", key));
  std::vector<std::optional<Artifact>> found;
  for (const auto& value : get(names))
    found.push_back(accepted_artifact(value, keys[found.size()]));
  return found;
}

std::vector<std::string> Remote::artifacts_of(std::string_view program) {
  const auto key = get(std::array{remote_key("program", program)}).front();
  return key ? std::vector{*key} : std::vector<std::string>();
}

Remote::Turn Remote::await_turn(std::string_view key) {
  const Blob lease{remote_key("lease", key), "1", lease_time};
  const auto limit = std::chrono::steady_clock::now() + longest_wait_for_a_lease;
  for (std::chrono::milliseconds pause{4};; pause = std::min(2 * pause, interruption_delay)) {
    Turn turn;
    const bool has_asked =
        may_write() && breaker_.attempt([&] { turn.holds_lease = store_->put_if_absent(lease); });
    // In this order, because a holder uploads before it lets go.
    const Values values = get(std::array{lease.key, remote_key("artifact", key)});
    turn.artifact = accepted_artifact(values.back(), key);
    const bool is_anothers = has_asked ? !turn.holds_lease : values.front().has_value();
    if (turn.artifact || !is_anothers || std::chrono::steady_clock::now() > limit) return turn;
    const ForkWindow window;
    std::this_thread::sleep_for(pause);
    throw_if_interrupted();
  }
}

std::jthread Remote::renew_lease(std::string lease) {
  try {
    return start_thread([this, keys = std::array{std::move(lease)}](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any stopping;
      while (
          !stopping.wait_for(lock, stop, lease_time / 4, [&] { return stop.stop_requested(); })) {
        try {
          store_->extend(keys, lease_time);
        } catch (const std::exception&) {
          return;  // A lease that lapses costs at worst one more compile.
        }
      }
    });
  } catch (const std::system_error&) {
    return {};
  }
}

Artifact Remote::compile_once(std::string_view key, const std::function<Artifact()>& compile) {
  Turn turn = await_turn(key);
  std::vector<Blob> blobs;
  const auto write_and_release = [&] {
    if (turn.holds_lease) blobs.push_back({remote_key("lease", key), "", {}});
    put(blobs);
  };
  if (!turn.artifact) {
    try {
      const std::jthread renewal =
          turn.holds_lease ? renew_lease(remote_key("lease", key)) : std::jthread();
      turn.artifact = compile();
    } catch (...) {
      write_and_release();
      throw;
    }
    if (may_write()) {
      uploaded_.contains_else_add(turn.artifact->key);
      add_blobs(*turn.artifact, remote::pack(*turn.artifact, signer_), blobs);
    }
  }
  write_and_release();
  return std::move(*turn.artifact);
}

void Remote::add_blobs(const Artifact& artifact, std::string value,
                       std::vector<Blob>& blobs) const {
  blobs.push_back({remote_key("artifact", artifact.key), std::move(value), address_.expiry});
  blobs.push_back({remote_key("program", artifact.program), artifact.key, address_.expiry});
}

void Remote::upload(SharedArtifacts artifacts, const Entry* entry) {
  if (!may_write()) return;
  std::vector<const Artifact*> ours;
  std::vector<std::string> keys;
  for (const auto& artifact : artifacts) {
    if (!trust_.accepts(artifact->origin) || uploaded_.contains_else_add(artifact->key)) continue;
    ours.push_back(artifact.get());
    keys.push_back(remote_key("artifact", artifact->key));
  }
  std::vector<Blob> blobs;
  Values theirs = get(keys);
  for (std::size_t i = 0; i < ours.size(); ++i) {
    // The server's copy goes back as it is, since other machines may need its signature.
    const bool keeps_theirs = accepted_artifact(theirs[i], ours[i]->key).has_value();
    add_blobs(*ours[i],
              keeps_theirs ? std::move(theirs[i]).value() : remote::pack(*ours[i], signer_), blobs);
  }
  if (entry != nullptr && may_upload(*entry)) {
    const std::string value = remote::pack(*entry, signer_);
    for (const std::string& key : remote_keys_of(*entry)) {
      blobs.push_back({key, value, address_.expiry});
    }
  }
  put(blobs);
}

void Remote::keep_alive(Entry entry, FindArtifact find) {
  if (address_.read_only || entry.artifact.empty()) return;
  if (!entry.weights.empty()) entry.recipe.clear();  // It is large, and is never uploaded.
  renewer_->add({store_.get(), &breaker_, address_.expiry, address_.retry},
                [this, used = std::move(entry), find_local = std::move(find)](
                    remote::Renewer::Keys& keys) { list_keys(used, find_local, keys); });
}

void Remote::list_keys(const Entry& entry, const FindArtifact& find,
                       remote::Renewer::Keys& keys) const {
  using Refill = remote::Renewer::Refill;
  const auto refill_with = [&](const auto& record, bool is_allowed) -> Refill {
    if (!is_allowed || !may_write()) return {};
    return [this, record] { return remote::pack(record, signer_); };
  };
  for (const std::string& key : entry.artifacts()) {
    const auto [listed, is_new] = keys.try_emplace(remote_key("artifact", key));
    const std::optional<Artifact> artifact = is_new ? find(key) : std::nullopt;
    if (!artifact) continue;
    listed->second = refill_with(*artifact, trust_.accepts(artifact->origin));
    keys.try_emplace(remote_key("program", artifact->program),
                     listed->second ? Refill([key] { return key; }) : Refill());
  }
  if (!entry.weights.empty()) return;
  for (const std::string& key : remote_keys_of(entry)) {
    keys.try_emplace(key, refill_with(entry, may_upload(entry)));
  }
}

void Remote::flush() {
  const ForkWindow window;
  renewer_->wait();
}

}  // namespace kernary
