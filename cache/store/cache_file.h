#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "cache/store/store.h"

namespace kernary {

/// What went from a cache, and the size of its file and weights after that.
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

  /// With its journals. Returns whether there was a file, and it could be removed.
  static bool remove(const std::filesystem::path& path);
  /// Null if there is no file. Never writes to it. Throws as `open` does.
  static std::unique_ptr<Store> open_to_read(const std::filesystem::path& path);

  CacheFile(const CacheFile&) = delete;
  CacheFile& operator=(const CacheFile&) = delete;
  ~CacheFile();

  /// For reading.
  Store& store() { return *store_; }
  /// A snapshot may take no locks, so a writer can make it look damaged.
  [[nodiscard]] bool is_snapshot() const { return read_only_cause_.has_value(); }
  /// Whether the file has been deleted or replaced since it was opened.
  bool has_moved() { return database_.has_moved(); }
  /// Call it before each use. SQLite maps the `-shm` file, and would die of SIGBUS if another
  /// program had cut it short. At its old length again, SQLite rebuilds what it held.
  void restore_log_index();
  /// Throws if a write would have failed just now.
  void require_writable();

  // These make room, if the cache has passed its cap.
  void insert(const Entry& entry, std::span<const Artifact* const> artifacts);
  void insert(const Artifact& artifact);
  /// Its file is in `weights_folder_of` this one, and goes when the row is evicted.
  void insert(const WeightsRecord& weights);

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

  void write(const std::function<void()>& work);
  /// `items` are the artifacts and weights that count as used. `insert` gives an entry's row, or 0.
  void grow(std::span<const std::string> items, const std::function<std::int64_t()>& insert);
  void note_use(std::int64_t entry, std::span<const std::string> items);
  std::int64_t used_bytes();
  void evict(const Goal& goal, Removal& removal);
  bool evict_one(const Goal& goal, Removal& removal);
  void remove_weights(std::string_view key);
  void remove_stray_weights();
  void shrink();

  std::unique_ptr<Store> store_;
  sqlite::Database& database_;
  std::int64_t max_bytes_;
  std::optional<std::string> read_only_cause_;
  std::string log_index_;  ///< The path of the `-shm` file, with its inode and length as last seen.
  std::uint64_t log_index_inode_ = 0;
  std::int64_t log_index_bytes_ = 0;
};

}  // namespace kernary
