#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>

#include "cache/store/store.h"

namespace kernary {

/// What went from a cache, and the size of its file after that.
struct Removal {
  std::int64_t entries = 0;
  std::int64_t artifacts = 0;
  std::int64_t bytes_left = 0;
};

/// The file of a writable cache: a store that knows when each row was last used, and keeps to a
/// size. For one thread at a time. Methods may throw `sqlite::Failure`.
class CacheFile {
 public:
  /// Null if there is no file. Throws an `Error` if it is not private or is from a newer format.
  /// A file that cannot be opened for writing is opened as a snapshot.
  static std::unique_ptr<CacheFile> open(const std::filesystem::path& path, std::int64_t max_bytes);
  /// Puts an empty cache in the place of whatever is there. Callers must take turns.
  static void create(const std::filesystem::path& path);

  /// For reading.
  Store& store() { return *store_; }
  /// A snapshot takes no locks, so a writer can make it look damaged.
  [[nodiscard]] bool is_snapshot() const { return read_only_cause_.has_value(); }
  /// Whether the file has been deleted or replaced since it was opened.
  bool has_moved() { return database_.has_moved(); }
  /// Throws if a write would have failed just now.
  void require_writable();

  // These two make room, if the file has passed its cap.
  void insert(const Entry& entry, const Artifact* artifact);
  void insert(const Artifact& artifact);

  // These two seldom write, and never wait or throw.
  void note_use(const Entry& entry);
  void note_use(const Artifact& artifact);

  // These two return false if another process has already removed or mended the row.
  bool remove_damaged_entry(std::int64_t id);
  bool remove_damaged_artifact(std::string_view key);

  /// Removes what has gone unused for `max_age`, then the least recently used down to `max_bytes`.
  Removal trim(std::int64_t max_bytes, std::optional<std::chrono::microseconds> max_age);
  Removal clear();

 private:
  /// Rows go, the least recently used first, until any one of these is reached.
  struct Goal {
    std::int64_t bytes = 0;
    std::int64_t used_since = INT64_MAX;
    std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  };

  CacheFile(std::unique_ptr<Store> store, std::int64_t max_bytes,
            std::optional<std::string> read_only_cause);

  /// With its journals. Returns whether there was a file, and it could be removed.
  static bool remove(const std::filesystem::path& path);

  void write(const std::function<void()>& work);
  void grow(std::string_view artifact, const std::function<void(std::int64_t time)>& insert);
  void note_use(std::int64_t entry, std::string_view artifact);
  std::int64_t used_bytes();
  void evict(const Goal& goal, Removal& removal);
  bool evict_one(const Goal& goal, Removal& removal);
  void shrink();

  std::unique_ptr<Store> store_;
  sqlite::Database& database_;
  std::int64_t max_bytes_;
  std::optional<std::string> read_only_cause_;
};

}  // namespace kernary
