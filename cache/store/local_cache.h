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

namespace kernary {

/// The writable cache of a machine. It is never the reason that a call fails: it mends what is
/// damaged, and if its file cannot be used, it warns once and acts as if empty for a while.
/// Safe to share between threads, and with a forked child.
class LocalCache {
 public:
  /// Touches nothing yet. An empty path means `default_cache_folder()`, and a size of 0 means
  /// KERNARY_CACHE_SIZE, else 2 GB.
  explicit LocalCache(const std::filesystem::path& folder, std::uint64_t max_bytes = 0);
  LocalCache(const LocalCache&) = delete;
  LocalCache& operator=(const LocalCache&) = delete;
  ~LocalCache();

  /// Its name carries the format version, so that two releases can share a folder.
  [[nodiscard]] const std::filesystem::path& file() const { return path_; }

  // None of these gives a damaged row.
  std::vector<Entry> entries(const std::function<std::vector<Entry>(Store&)>& query);
  std::optional<Artifact> artifact(std::string_view key);
  std::vector<std::string> artifacts_of(std::string_view program);
  std::vector<std::string> programs_in(std::string_view family);

  // These create the folder and the file if need be.
  void insert(const Entry& entry, const Artifact* artifact);
  void insert(const Artifact& artifact);

  // These put off the eviction of a row that was read from here.
  void note_use(const Entry& entry);
  void note_use(const Artifact& artifact);

  /// Waits for its turn to build the program, for at most `patience`. Null if nothing can be
  /// stored, since then nothing is gained by waiting. Throws only `Interrupted`.
  std::unique_ptr<FileLock> lock(std::string_view program, std::chrono::milliseconds patience);

  // Unlike the rest, these two throw if the file cannot be used.
  /// The default size is the cap.
  Removal trim(std::optional<std::int64_t> max_bytes,
               std::optional<std::chrono::microseconds> max_age);
  Removal clear();

 private:
  enum class Access : std::uint8_t { read, write };
  using Action = std::function<void(CacheFile&)>;

  bool use(Access access, const Action& action);
  void use_or_throw(Access access, const Action& action);
  void renew(std::optional<std::string> damage);
  void remove_damage(const std::function<bool(CacheFile&)>& remove);
  [[nodiscard]] std::filesystem::path lock_file() const;

  std::filesystem::path path_;
  std::int64_t max_bytes_;
  std::mutex mutex_;
  std::unique_ptr<CacheFile> file_;
  std::chrono::steady_clock::time_point no_reads_until_;
  std::chrono::steady_clock::time_point no_writes_until_;
  std::atomic<bool> warned_of_failure_ = false;
  std::atomic<bool> warned_of_damage_ = false;
  /// SQLite keeps a table of the locks that its process holds, which would be false in a child, for
  /// new connections too. So no connection is open at a fork.
  ForkHook close_before_fork_{{ForkHook::When::before, [this] { file_.reset(); }}};
};

}  // namespace kernary
