#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/remote/recently_seen.h"
#include "cache/remote/uploader.h"
#include "cache/store/records.h"
#include "cache/store/signing.h"

namespace kernary {

/// The cache that a fleet shares, on a Redis server. It is never the reason that a call fails: what
/// is out of reach, damaged or not trusted is missing. Safe to share between threads.
class Remote {
 public:
  /// For `url`, else KERNARY_REMOTE, else null. Throws if the URL is wrong. Connects to nothing.
  static std::unique_ptr<Remote> from_options(const std::string& url, Trust trust,
                                              const std::optional<SecretKey>& signer);

  Remote(remote::Address address, Trust trust, const std::optional<SecretKey>& signer);

  [[nodiscard]] std::string name() const { return client_.address().name(); }

  [[nodiscard]] bool signs() const { return signer_.has_value(); }
  /// Throws if the server cannot be used. Nothing else here does.
  void probe() { client_.probe(); }

  /// The entries with exactly this guard and source, for any of the targets. If `compiler` is
  /// empty, any will do.
  std::vector<Entry> entries(std::string_view guard, std::string_view source,
                             std::span<const std::string> targets, std::string_view compiler);
  std::optional<Artifact> artifact(std::string_view key);
  /// The key of what some compiler made of a program. No signature vouches for it.
  std::vector<std::string> artifacts_of(std::string_view program);

  /// Waits for the artifact if another machine holds its lease. Else calls `compile` under the
  /// lease, and uploads the result.
  Artifact compile_once(std::string_view key, const std::function<Artifact()>& compile);

  // These return at once. An artifact that is there already, and acceptable, is only renewed.
  void upload(std::shared_ptr<const Artifact> artifact);
  void upload(Entry entry);
  /// Returns when every upload has been made or given up.
  void flush() { uploader_.flush(); }

 private:
  struct Turn {
    std::optional<Artifact> artifact;
    bool holds_lease = false;
  };

  [[nodiscard]] bool may_write() const;
  std::vector<remote::Reply> get(std::vector<std::string> keys);
  template <class Record>
  std::optional<Record> accepted(const remote::Reply& reply);
  std::optional<Artifact> accepted_artifact(const remote::Reply& reply, std::string_view key);
  Turn await_turn(std::string_view key);
  [[nodiscard]] remote::Command set(std::string key, std::string value) const;
  [[nodiscard]] std::vector<remote::Command> set_artifact(const Artifact& artifact) const;

  Trust trust_;
  std::optional<SecretKey> signer_;
  std::atomic<bool> has_refused_ = false;
  RecentlySeen uploaded_;
  remote::Client client_;
  remote::Uploader uploader_{client_};  // Last, so that it finishes while the rest is there.
};

}  // namespace kernary
