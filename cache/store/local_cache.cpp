#include "cache/store/local_cache.h"

#include "cache/base/environment.h"
#include "cache/base/interruption.h"
#include "cache/base/quantities.h"
#include "cache/base/text.h"
#include "cache/store/cache_folder.h"

namespace kernary {

namespace fs = std::filesystem;

namespace {

constexpr std::int64_t default_cache_bytes = 2'000'000'000;
/// A full disk or another program's lock may pass, but each try can cost a wait.
constexpr std::chrono::seconds rest_after_failure{60};
constexpr std::chrono::seconds patience_for_renewal{10};

std::int64_t choose_cap(std::uint64_t given) {
  if (given != 0) return static_cast<std::int64_t>(std::min<std::uint64_t>(given, INT64_MAX));
  const auto text = environment("KERNARY_CACHE_SIZE");
  if (!text) return default_cache_bytes;
  const std::int64_t bytes = parse_size(*text, "KERNARY_CACHE_SIZE");
  if (bytes == 0) fail("KERNARY_CACHE_SIZE must be more than 0");
  return bytes;
}

}  // namespace

LocalCache::LocalCache(const fs::path& folder, std::uint64_t max_bytes)
    : max_bytes_(choose_cap(max_bytes)) {
  const fs::path chosen = folder.empty() ? default_cache_folder() : folder;
  if (chosen.native().find("://") != std::string::npos) {
    fail("the writable cache is a folder, and not a URL; give that as the remote");
  }
  if (!chosen.empty()) {
    path_ = fs::absolute(chosen) / fmt::format("cache-v{}.sqlite", format_version);
  }
}

LocalCache::~LocalCache() {
  const ForkShield shield;
  file_.reset();
}

std::vector<Entry> LocalCache::entries(const std::function<std::vector<Entry>(Store&)>& query) {
  std::vector<Entry> found;
  use(Access::read, [&](CacheFile& file) { found = query(file.store()); });
  for (const Entry& entry : found) {
    if (entry.damaged)
      remove_damage([&](CacheFile& file) { return file.remove_damaged_entry(entry.id); });
  }
  std::erase_if(found, [](const Entry& entry) { return entry.damaged; });
  return found;
}

std::optional<Artifact> LocalCache::artifact(std::string_view key) {
  std::optional<Artifact> found;
  use(Access::read, [&](CacheFile& file) { found = file.store().artifact(key); });
  if (!found || !found->damaged) return found;
  remove_damage([&](CacheFile& file) { return file.remove_damaged_artifact(key); });
  return std::nullopt;
}

std::vector<std::string> LocalCache::artifacts_of(std::string_view program) {
  std::vector<std::string> keys;
  use(Access::read, [&](CacheFile& file) { keys = file.store().artifacts_of(program); });
  return keys;
}

std::vector<std::string> LocalCache::programs_in(std::string_view family) {
  std::vector<std::string> programs;
  use(Access::read, [&](CacheFile& file) { programs = file.store().programs_in(family); });
  return programs;
}

void LocalCache::insert(const Entry& entry, const Artifact* artifact) {
  use(Access::write, [&](CacheFile& file) { file.insert(entry, artifact); });
}

void LocalCache::insert(const Artifact& artifact) {
  use(Access::write, [&](CacheFile& file) { file.insert(artifact); });
}

void LocalCache::note_use(const Entry& entry) {
  use(Access::read, [&](CacheFile& file) { file.note_use(entry); });
}

void LocalCache::note_use(const Artifact& artifact) {
  use(Access::read, [&](CacheFile& file) { file.note_use(artifact); });
}

std::unique_ptr<FileLock> LocalCache::lock(std::string_view program,
                                           std::chrono::milliseconds patience) {
  if (!use(Access::write, &CacheFile::require_writable)) return nullptr;
  const ForkWindow window;
  return std::make_unique<FileLock>(lock_file(), program, patience, throw_if_interrupted);
}

Removal LocalCache::trim(std::optional<std::int64_t> max_bytes,
                         std::optional<std::chrono::microseconds> max_age) {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  Removal removal;
  use_or_throw(Access::read, [&](CacheFile& file) {
    removal = file.trim(max_bytes.value_or(max_bytes_), max_age);
  });
  return removal;
}

Removal LocalCache::clear() {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  Removal removal;
  use_or_throw(Access::read, [&](CacheFile& file) { removal = file.clear(); });
  return removal;
}

/// Returns false if the cache has failed, now or lately.
bool LocalCache::use(Access access, const Action& action) {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  const auto now = std::chrono::steady_clock::now;
  if (now() < (access == Access::read ? no_reads_until_ : no_writes_until_)) return false;
  try {
    use_or_throw(access, action);
    return true;
  } catch (const Error& failure) {
    no_writes_until_ = now() + rest_after_failure;
    if (access == Access::read || !file_) no_reads_until_ = no_writes_until_;
    file_.reset();
    warn_once(warned_of_failure_,
              fmt::format("new kernels will be kept in memory only: {}", failure.what()));
    return false;
  }
}

/// Reading a cache that has no file does nothing.
void LocalCache::use_or_throw(Access access, const Action& action) {
  if (file_ && file_->has_moved()) file_.reset();
  std::optional<std::string> damage;
  try {
    if (!file_) file_ = CacheFile::open(path_, max_bytes_);
    if (file_) return action(*file_);
    if (access == Access::read) return;
  } catch (const sqlite::Failure& failure) {
    if (!failure.is_damage() || (file_ && file_->is_snapshot())) throw;
    damage = failure.what();
  }
  renew(std::move(damage));
  action(*file_);
}

/// Opens a sound file. Of all who find it missing or damaged, the first makes a new one.
void LocalCache::renew(std::optional<std::string> damage) {
  if (path_.empty()) fail("neither KERNARY_CACHE_DIR nor HOME is set");
  create_private_folder(path_.parent_path());
  require_private(path_.parent_path());
  const FileLock turn(lock_file(), "file", patience_for_renewal);
  if (!file_ || file_->has_moved()) {
    damage.reset();
    file_.reset();
    try {
      file_ = CacheFile::open(path_, max_bytes_);
      if (file_) return;
    } catch (const sqlite::Failure& failure) {
      if (!failure.is_damage()) throw;
      damage = failure.what();
    }
  }
  // While it stays open, no other process can think itself the last user and delete the new log.
  const std::unique_ptr<CacheFile> damaged = std::move(file_);
  CacheFile::create(path_);
  if (damage) {
    warn_once(warned_of_damage_,
              fmt::format("the cache was damaged, and starts again empty ({})", *damage));
  }
  file_ = CacheFile::open(path_, max_bytes_);
  if (!file_) fail("{} was removed as soon as it was made", path_.string());
}

void LocalCache::remove_damage(const std::function<bool(CacheFile&)>& remove) {
  use(Access::write, [&](CacheFile& file) {
    if (!remove(file)) return;
    warn_once(warned_of_damage_,
              fmt::format("part of {} was damaged, and will be built again", path_.string()));
  });
}

fs::path LocalCache::lock_file() const { return fs::path(path_).replace_extension("lock"); }

}  // namespace kernary
