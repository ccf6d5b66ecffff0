#include "cache/store/cache_file.h"

#include <algorithm>
#include <set>
#include <thread>

#include "cache/store/cache_folder.h"
#include "cache/store/tables.h"

namespace kernary {
namespace {

/// A use is written down only if the last one is this old, or came before the latest insert.
constexpr std::chrono::microseconds use_resolution = std::chrono::hours(1);
/// Freed beyond what the cap needs, so that most inserts evict nothing.
constexpr std::int64_t most_headroom = 1 << 20;
/// Other writers wait for no more than this.
constexpr std::chrono::milliseconds eviction_batch_time{20};
/// A cap that was lowered by a lot is reached over several inserts.
constexpr std::chrono::seconds eviction_time_per_insert{1};
/// A file of weights has no row until it is whole, and is no stray until this long after that.
constexpr std::chrono::hours longest_write_of_weights{1};
constexpr std::string_view weights_item_prefix = "weights ";

std::string weights_item(std::string_view key) {
  return std::string(weights_item_prefix) + std::string(key);
}

/// As the table `uses` names them.
std::vector<std::string> items_used_by(const Entry& entry) {
  std::vector<std::string> items = entry.artifacts();
  if (!entry.weights.empty()) items.push_back(weights_item(entry.weights));
  return items;
}

std::int64_t microseconds_since_1970() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

}  // namespace

void CacheFile::write(const std::function<void()>& work) {
  if (read_only_cause_) throw sqlite::Failure(*read_only_cause_, sqlite::Failure::Cause::other);
  database_.transaction(work);
}

void CacheFile::require_writable() {
  write([] {});
}

void CacheFile::insert(const Entry& entry, std::span<const Artifact* const> artifacts) {
  grow(items_used_by(entry), [&] { return store_->insert(entry, artifacts); });
}

void CacheFile::insert(const Artifact& artifact) {
  grow({&artifact.key, 1}, [&] {
    store_->insert(artifact);
    return 0;
  });
}

void CacheFile::insert(const WeightsRecord& weights) {
  const std::string item = weights_item(weights.key);
  grow({&item, 1}, [&] {
    tables::write(database_, weights);
    return 0;
  });
  remove_stray_weights();
}

void CacheFile::grow(std::span<const std::string> items,
                     const std::function<std::int64_t()>& insert) {
  std::int64_t time = 0;
  std::int64_t allowance = 0;
  bool is_past_cap = false;
  write([&] {
    time = microseconds_since_1970();
    constexpr std::string_view use = "INSERT OR REPLACE INTO uses VALUES (?, ?)";
    if (const std::int64_t entry = insert(); entry != 0) database_.change(use, entry, time);
    for (const std::string& item : items) database_.change(use, item, time);
    database_.change("UPDATE last_insert SET time = ?", time);
    if (used_bytes() <= max_bytes_) return;
    // One large model would otherwise evict every kernel, its own too, in each process.
    allowance = database_.integer(
        "SELECT bytes FROM weights JOIN uses ON item = ? || key WHERE bytes BETWEEN ? AND 1e15"
        " ORDER BY time DESC LIMIT 1",
        weights_item_prefix, max_bytes_ - (max_bytes_ / 10));
    is_past_cap = used_bytes() - allowance > max_bytes_;
  });
  if (!is_past_cap) return;
  Removal ignored;
  evict({.bytes = allowance + max_bytes_ - std::min(max_bytes_ / 10, most_headroom),
         .used_since = time,
         .deadline = std::chrono::steady_clock::now() + eviction_time_per_insert},
        ignored);
  shrink();
}

void CacheFile::note_use(const Entry& entry) { note_use(entry.id, items_used_by(entry)); }

void CacheFile::note_use(const Artifact& artifact) { note_use(0, {&artifact.key, 1}); }

void CacheFile::note_use(std::int64_t entry, std::span<const std::string> items) {
  const std::int64_t now = microseconds_since_1970();
  try {
    database_.without_waiting([&] {
      // An entry's items were used no earlier than it was.
      const std::string_view artifact = entry == 0 ? std::string_view(items.front()) : "";
      if (is_snapshot() ||
          database_.integer(
              "SELECT 1 FROM uses, last_insert WHERE item IN (?1, ?2)"
              " AND (uses.time < ?3 OR uses.time < last_insert.time AND last_insert.time <= ?4)",
              entry, artifact, now - use_resolution.count(), now) == 0) {
        return;
      }
      write([&] {
        constexpr std::string_view use = "UPDATE uses SET time = ? WHERE item = ?";
        database_.change(use, now, entry);
        for (const std::string& item : items) database_.change(use, now, item);
      });
    });
  } catch (const sqlite::Failure&) {  // NOLINT(bugprone-empty-catch)
    // It can cost no more than a compile. Damage here is left for the next insert to find.
  }
}

bool CacheFile::remove_damaged_entry(std::int64_t id) {
  bool is_damaged = false;
  write([&] {
    if (auto row = database_.query("SELECT * FROM entries WHERE id = ?", id); row.next()) {
      is_damaged = tables::read_entry(row, store_->format()).damaged;
    }
    if (is_damaged) database_.change("DELETE FROM entries WHERE id = ?", id);
  });
  return is_damaged;
}

bool CacheFile::remove_damaged_artifact(std::string_view key) {
  bool is_damaged = false;
  write([&] {
    const std::optional<Artifact> artifact = store_->artifact(key);
    is_damaged = artifact && artifact->damaged;
    if (!is_damaged) return;
    if (artifact->key != key) {
      throw sqlite::Failure(store_->name() + ": an index leads to the wrong row",
                            sqlite::Failure::Cause::corrupt);
    }
    database_.change("DELETE FROM artifacts WHERE key = ?", key);
  });
  return is_damaged;
}

Removal CacheFile::trim(std::int64_t max_bytes, std::optional<std::chrono::microseconds> max_age) {
  const std::int64_t now = microseconds_since_1970();
  Removal removal;
  if (max_age) evict({.used_since = now - max_age->count()}, removal);
  evict({.bytes = max_bytes}, removal);
  remove_stray_weights();
  shrink();
  removal.bytes_left = used_bytes();
  return removal;
}

Removal CacheFile::clear() {
  Removal removal;
  std::error_code ignored;
  std::filesystem::remove_all(weights_folder_of(store_->name()), ignored);
  try {
    // Most goes in batches, because emptying a large file at once would lock others out.
    evict({.used_since = microseconds_since_1970()}, removal);
    write([&] {
      removal.entries += database_.change("DELETE FROM entries");
      removal.artifacts += database_.change("DELETE FROM artifacts");
      database_.change("DELETE FROM uses");
      if (store_->format() > 1) database_.change("DELETE FROM weights");
    });
  } catch (const sqlite::Failure& failure) {
    // On a full disk even deleting a row fails, so the whole file goes.
    if (failure.cause() != sqlite::Failure::Cause::other) throw;
    removal.entries += database_.integer("SELECT count(*) FROM entries");
    removal.artifacts += database_.integer("SELECT count(*) FROM artifacts");
    if (!remove(store_->name())) throw;
    return removal;
  }
  shrink();
  removal.bytes_left = used_bytes();
  return removal;
}

std::int64_t CacheFile::used_bytes() {
  const std::int64_t pages =
      database_.integer("PRAGMA page_count") - database_.integer("PRAGMA freelist_count");
  // Two keys may name one file.
  constexpr std::string_view weights =
      "SELECT total(bytes) FROM (SELECT DISTINCT digest, bytes FROM weights"
      " WHERE bytes BETWEEN 0 AND 1e15)";
  return (pages * tables::page_bytes) + (store_->format() > 1 ? database_.integer(weights) : 0);
}

void CacheFile::evict(const Goal& goal, Removal& removal) {
  using Clock = std::chrono::steady_clock;
  for (bool goes_on = true;;) {
    write([&] {
      const auto end_of_batch = Clock::now() + eviction_batch_time;
      do {
        goes_on = evict_one(goal, removal);
      } while (goes_on && Clock::now() < end_of_batch);
    });
    if (!goes_on || Clock::now() >= goal.deadline) return;
    std::this_thread::sleep_for(eviction_batch_time);  // SQLite's waiters poll, and do not queue.
  }
}

/// Artifacts and weights are used whenever one of their entries is, and numbers sort before text.
/// So they go after all of their entries.
bool CacheFile::evict_one(const Goal& goal, Removal& removal) {
  if (used_bytes() <= goal.bytes) return false;
  std::int64_t entry = 0;
  std::string artifact;
  {
    sqlite::Query oldest = database_.query(
        "SELECT item, typeof(item) = 'integer' FROM uses WHERE time < ? ORDER BY time, item LIMIT "
        "1",
        goal.used_since);
    if (!oldest.next()) return false;
    if (oldest.integer(1) != 0) {
      entry = oldest.integer(0);
    } else {
      artifact = oldest.bytes(0);
    }
  }
  if (database_.change("DELETE FROM uses WHERE item IN (?, ?)", entry, artifact) == 0) {
    throw sqlite::Failure(store_->name() + ": an index leads to no row",
                          sqlite::Failure::Cause::corrupt);
  }
  removal.entries += database_.change("DELETE FROM entries WHERE id = ?", entry);
  removal.artifacts += database_.change("DELETE FROM artifacts WHERE key = ?", artifact);
  if (artifact.starts_with(weights_item_prefix)) {
    remove_weights(std::string_view(artifact).substr(weights_item_prefix.size()));
  }
  return true;
}

/// A process that has the file mapped keeps its pages.
void CacheFile::remove_weights(std::string_view key) {
  const std::optional<WeightsRecord> weights = store_->weights(key);
  database_.change("DELETE FROM weights WHERE key = ?", key);
  if (weights && !weights->damaged &&
      database_.integer("SELECT 1 FROM weights WHERE digest = ?", weights->digest) == 0) {
    std::error_code ignored;
    std::filesystem::remove(store_->weights_path(*weights), ignored);
  }
}

/// Those of a process that died while it wrote them, or of a database that was replaced.
void CacheFile::remove_stray_weights() {
  namespace fs = std::filesystem;
  std::set<std::string> digests;
  for (const WeightsRecord& weights : store_->all_weights()) digests.insert(weights.digest);
  const auto long_ago = fs::file_time_type::clock::now() - longest_write_of_weights;
  std::error_code ignored;
  for (fs::directory_iterator file(weights_folder_of(store_->name()), ignored);
       file != fs::directory_iterator(); file.increment(ignored)) {
    if (!digests.contains(file->path().stem()) && file->last_write_time(ignored) < long_ago) {
      fs::remove(file->path(), ignored);
    }
  }
}

/// Freed pages leave the file only when the log is copied back. If others are busy, that can wait.
void CacheFile::shrink() {
  database_.without_waiting([&] { database_.integer("PRAGMA wal_checkpoint(TRUNCATE)"); });
}

}  // namespace kernary
