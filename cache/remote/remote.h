#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/base/fork.h"
#include "cache/remote/address.h"
#include "cache/remote/blob_store.h"
#include "cache/remote/circuit_breaker.h"
#include "cache/remote/recently_seen.h"
#include "cache/remote/renewer.h"
#include "cache/store/records.h"
#include "cache/store/signing.h"

namespace kernary {

/// The cache that a fleet shares. It is never the reason that a call fails: what is out of reach,
/// damaged or not trusted is missing. Safe to share between threads. Call it with no mutex held.
class Remote {
 public:
  using SharedArtifacts = std::span<const std::shared_ptr<const Artifact>>;
  using FindArtifact = std::function<std::optional<Artifact>(const std::string& key)>;

  /// A lease that is not renewed ends after this long.
  static constexpr std::chrono::milliseconds lease_time{3000};

  /// For `url`, else KERNARY_REMOTE, else null. Connects to nothing. Throws if the URL is wrong, or
  /// if there is no key, and neither `allow_unsigned` nor KERNARY_ALLOW_UNSIGNED gives consent.
  static std::unique_ptr<Remote> from_options(const std::string& url, const Trust& trust,
                                              const std::optional<SecretKey>& signer,
                                              bool allow_unsigned = false);

  Remote(std::unique_ptr<remote::BlobStore> store, remote::Address address, const Trust& trust,
         const std::optional<SecretKey>& signer);

  [[nodiscard]] std::string name() const { return address_.name(); }

  /// Throws if the server cannot be used. All else here throws only `Interrupted`.
  void probe();

  /// The entries with exactly this guard and source, for any of the targets. If `compiler` is
  /// empty, any will do.
  std::vector<Entry> entries(std::string_view guard, std::string_view source,
                             std::span<const std::string> targets, std::string_view compiler);
  std::optional<Artifact> artifact(std::string_view key);
  /// One or nothing for each key, in one request.
  std::vector<std::optional<Artifact>> artifacts(std::span<const std::string> keys);
  /// The key of what some compiler made of a program. No signature vouches for it.
  std::vector<std::string> artifacts_of(std::string_view program);

  /// Waits for the artifact if another machine holds its lease. Else calls `compile` under the
  /// lease, and uploads the result.
  Artifact compile_once(std::string_view key, const std::function<Artifact()>& compile);

  /// Returns when the server has them, because a pool may kill its worker at any time after that.
  /// An acceptable artifact that is there is only renewed. An entry with weights is left out, and
  /// so is any record whose origin the trust does not accept.
  void upload(SharedArtifacts artifacts, const Entry* entry = nullptr);
  void upload(const std::shared_ptr<const Artifact>& artifact) { upload({&artifact, 1}); }

  /// Returns at once. Keeps the entry and its artifacts from expiring while this lives, and uploads
  /// those that the server has lost. `find` is called on another thread.
  void keep_alive(Entry entry, FindArtifact find);
  /// Returns when each entry given to `keep_alive` has been renewed once, or given up.
  void flush();

 private:
  struct Turn {
    std::optional<Artifact> artifact;
    bool holds_lease = false;
  };
  using Values = std::vector<std::optional<std::string>>;

  [[nodiscard]] bool may_write() const;
  [[nodiscard]] bool may_upload(const Entry& entry) const;
  Values get(std::span<const std::string> keys);
  void put(std::span<const remote::Blob> blobs);
  template <class Record>
  std::optional<Record> accepted(const std::optional<std::string>& value);
  std::optional<Artifact> accepted_artifact(const std::optional<std::string>& value,
                                            std::string_view key);
  void add_blobs(const Artifact& artifact, std::string value,
                 std::vector<remote::Blob>& blobs) const;
  Turn await_turn(std::string_view key);
  std::jthread renew_lease(std::string lease);
  void list_keys(const Entry& entry, const FindArtifact& find, remote::Renewer::Keys& keys) const;

  std::unique_ptr<remote::BlobStore> store_;
  remote::Address address_;
  Trust trust_;
  std::optional<SecretKey> signer_;
  remote::CircuitBreaker breaker_;
  std::atomic<bool> has_refused_ = false;
  RecentlySeen uploaded_;
  PerProcess<remote::Renewer> renewer_;  // Last, so that it finishes while the rest is there.
};

}  // namespace kernary
