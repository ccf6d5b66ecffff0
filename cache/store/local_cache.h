#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "cache/base/fork.h"
#include "cache/store/cache_file.h"
#include "cache/store/file_lock.h"
#include "cache/store/weights_file.h"

namespace kernary {

/// The writable cache of a machine. It is never the reason that a call fails: it mends what is
/// damaged, and if its file cannot be used, it warns once and acts as if empty for a while.
/// It also reads the format 1 file that an earlier release left in its folder.
/// Safe to share between threads, and with a forked child.
class LocalCache {
 public:
  /// Touches nothing yet. An empty path means `default_cache_folder()`, and a size of 0 means
  /// KERNARY_CACHE_SIZE, else 2 GB. Rows whose origin the trust does not accept are not seen.
  explicit LocalCache(const std::filesystem::path& folder, std::uint64_t max_bytes = 0,
                      Trust trust = {});
  LocalCache(const LocalCache&) = delete;
  LocalCache& operator=(const LocalCache&) = delete;
  ~LocalCache();

  /// Its name carries the format version, so that two releases can share a folder.
  [[nodiscard]] const std::filesystem::path& file() const { return path_; }

  /// Those of the folder's files that exist, the newest format first, for listing. Throws.
  [[nodiscard]] std::vector<std::unique_ptr<Store>> open_stores() const;

  /// Whether any entry has this signature. Unlike the rest, it never warns.
  bool has_entries(std::int64_t signature);

  // None of these gives a damaged row.
  std::vector<Entry> entries(const std::function<std::vector<Entry>(Store&)>& query);
  std::optional<Artifact> artifact(std::string_view key);
  std::vector<std::string> artifacts_of(std::string_view program);
  std::vector<std::string> programs_in(std::string_view family);
  /// Checked against their record. Nothing if they are missing or damaged.
  std::optional<MappedWeights> weights(const std::string& key);

  // These create the folder and the file if need be.
  void insert(const Entry& entry, std::span<const Artifact* const> artifacts = {});
  void insert(const Artifact& artifact);
  /// Keeps them in memory if they cannot be stored. Throws what `source` throws.
  MappedWeights insert_weights(const std::string& key, const ByteSource& source);

  // These put off the eviction of a row that was read from here.
  void note_use(const Entry& entry);
  void note_use(const Artifact& artifact);

  /// Waits for its turn to build what has this name, for at most `timeout`. Null if nothing can be
  /// stored, since then nothing is gained by waiting. Throws only `Interrupted`.
  std::unique_ptr<FileLock> lock(std::string_view name, std::chrono::milliseconds timeout);

  // Unlike the rest, these two throw if the file cannot be used, and change a format 1 file too.
  /// The default size is the cap.
  Removal trim(std::optional<std::int64_t> max_bytes,
               std::optional<std::chrono::microseconds> max_age);
  Removal clear();

 private:
  enum class Access : std::uint8_t { read, write };
  using Action = std::function<void(CacheFile&)>;

  void close();
  bool use(Access access, const Action& action);
  void use_or_throw(Access access, const Action& action);
  void read(const std::function<void(Store&)>& query);
  void read_older(const std::function<void(Store&)>& query);
  void remove_from_older(Removal& removal, const std::function<Removal(CacheFile&)>& remove);
  void renew(std::optional<std::string> damage);
  void remove_damage(const std::function<bool(CacheFile&)>& remove);
  [[nodiscard]] std::filesystem::path lock_file() const;

  std::filesystem::path path_;
  std::filesystem::path older_path_;
  std::int64_t max_bytes_;
  Trust trust_;
  std::mutex mutex_;
  std::unique_ptr<CacheFile> file_;
  std::unique_ptr<Store> older_;
  bool lacks_older_ = false;
  std::chrono::steady_clock::time_point no_reads_until_;
  std::chrono::steady_clock::time_point no_writes_until_;
  std::atomic<bool> warned_of_failure_ = false;
  std::atomic<bool> warned_of_damage_ = false;
  /// SQLite keeps a table of the locks that its process holds, which would be false in a child, for
  /// new connections too. So no connection is open at a fork.
  ForkHook close_before_fork_{{ForkHook::When::before, [this] { close(); }}};
};

}  // namespace kernary
