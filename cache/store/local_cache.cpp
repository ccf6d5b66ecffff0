#include "cache/store/local_cache.h"

#include <unistd.h>

#include <algorithm>
#include <iterator>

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
constexpr std::chrono::seconds longest_wait_for_renewal{10};

template <class T>
void append(std::vector<T>& all, std::vector<T> more) {
  std::ranges::move(more, std::back_inserter(all));
}

std::int64_t choose_cap(std::uint64_t given) {
  if (given != 0) return static_cast<std::int64_t>(std::min<std::uint64_t>(given, INT64_MAX));
  const auto text = environment("KERNARY_CACHE_SIZE");
  if (!text) return default_cache_bytes;
  const std::int64_t bytes = parse_size(*text, "KERNARY_CACHE_SIZE");
  if (bytes == 0) fail("KERNARY_CACHE_SIZE must be more than 0");
  return bytes;
}

}  // namespace

LocalCache::LocalCache(const fs::path& folder, std::uint64_t max_bytes, Trust trust)
    : max_bytes_(choose_cap(max_bytes)), trust_(std::move(trust)) {
  const fs::path chosen = folder.empty() ? default_cache_folder() : folder;
  if (chosen.native().find("://") != std::string::npos) {
    fail("the writable cache is a folder, and not a URL; give that as the remote");
  }
  if (!chosen.empty()) {
    path_ = fs::absolute(chosen) / fmt::format("cache-v{}.sqlite", format_version);
    older_path_ = path_.parent_path() / "cache-v1.sqlite";
  }
}

LocalCache::~LocalCache() {
  const ForkShield shield;
  close();
}

void LocalCache::close() {
  file_.reset();
  older_.reset();
}

std::vector<std::unique_ptr<Store>> LocalCache::open_stores() const {
  std::vector<std::unique_ptr<Store>> stores;
  std::error_code ignored;
  if (fs::exists(path_, ignored)) {
    const bool is_writable = ::access(path_.parent_path().c_str(), W_OK) == 0;
    stores.push_back(is_writable ? Store::open_cache(path_) : Store::open_read_only_cache(path_));
  }
  if (fs::exists(older_path_, ignored)) stores.push_back(Store::open_read_only_cache(older_path_));
  return stores;
}

bool LocalCache::has_entries(std::int64_t signature) {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  try {
    if (std::chrono::steady_clock::now() < no_reads_until_) return false;
    if (!file_) file_ = CacheFile::open(path_, max_bytes_);
    if (!file_) return false;
    file_->restore_log_index();
    return !file_->store().masks(signature).empty();
  } catch (const Error&) {
    return false;
  }
}

std::vector<Entry> LocalCache::entries(const std::function<std::vector<Entry>(Store&)>& query) {
  std::vector<Entry> found;
  read([&](Store& store) { append(found, query(store)); });
  for (const Entry& entry : found) {
    if (entry.damaged && entry.format == format_version) {
      remove_damage([&](CacheFile& file) { return file.remove_damaged_entry(entry.id); });
    }
  }
  std::erase_if(found,
                [&](const Entry& entry) { return entry.damaged || !trust_.accepts(entry.origin); });
  return found;
}

std::optional<Artifact> LocalCache::artifact(std::string_view key) {
  std::optional<Artifact> found;
  use(Access::read, [&](CacheFile& file) { found = file.store().artifact(key); });
  if (found && found->damaged) {
    remove_damage([&](CacheFile& file) { return file.remove_damaged_artifact(key); });
  }
  if (!found) read_older([&](Store& store) { found = store.artifact(key); });
  if (!found || found->damaged || !trust_.accepts(found->origin)) return std::nullopt;
  return found;
}

std::vector<std::string> LocalCache::artifacts_of(std::string_view program) {
  std::vector<std::string> keys;
  read([&](Store& store) { append(keys, store.artifacts_of(program)); });
  return keys;
}

std::vector<std::string> LocalCache::programs_in(std::string_view family) {
  std::vector<std::string> programs;
  use(Access::read, [&](CacheFile& file) { programs = file.store().programs_in(family); });
  return programs;
}

std::optional<MappedWeights> LocalCache::weights(const std::string& key) {
  std::optional<WeightsRecord> record;
  use(Access::read, [&](CacheFile& file) { record = file.store().weights(key); });
  if (!record || record->damaged || !trust_.accepts(record->origin)) return std::nullopt;
  fs::path file;
  try {
    const ForkWindow window;
    file = weights_folder_of(path_) / weights_file_name(*record);
    return MappedWeights(file, *record, MappedWeights::Check::checksum);
  } catch (const Error& error) {
    // One that is missing may just have been evicted.
    if (error.code() == ErrorCode::damaged) {
      warn_once(
          warned_of_damage_,
          fmt::format("the weights {} were damaged, and will be packed again", file.string()));
    }
    return std::nullopt;
  }
}

void LocalCache::insert(const Entry& entry, std::span<const Artifact* const> artifacts) {
  use(Access::write, [&](CacheFile& file) { file.insert(entry, artifacts); });
}

void LocalCache::insert(const Artifact& artifact) {
  use(Access::write, [&](CacheFile& file) { file.insert(artifact); });
}

MappedWeights LocalCache::insert_weights(const std::string& key, const ByteSource& source) {
  const fs::path folder = weights_folder_of(path_);
  const bool is_writable = use(Access::write, [&](CacheFile& file) {
    file.require_writable();
    create_private_folder(folder);
  });
  const ForkWindow window;
  if (!is_writable) return MappedWeights(source);
  try {
    WeightsRecord record = write_weights(folder, key, source, Durability::unsynced);
    record.origin = local_origin;
    MappedWeights mapped(folder / weights_file_name(record), record,
                         MappedWeights::Check::checksum);
    use(Access::write, [&](CacheFile& file) { file.insert(record); });
    return mapped;
  } catch (const Interrupted&) {
    throw;
  } catch (const Error& failure) {
    MappedWeights in_memory(source);  // If the fault is the source's, this throws it again.
    warn_once(warned_of_failure_,
              fmt::format("new weights will be kept in memory only: {}", failure.what()));
    return in_memory;
  }
}

void LocalCache::note_use(const Entry& entry) {
  if (entry.format != format_version) return;
  use(Access::read, [&](CacheFile& file) { file.note_use(entry); });
}

void LocalCache::note_use(const Artifact& artifact) {
  use(Access::read, [&](CacheFile& file) { file.note_use(artifact); });
}

std::unique_ptr<FileLock> LocalCache::lock(std::string_view name,
                                           std::chrono::milliseconds timeout) {
  if (!use(Access::write, &CacheFile::require_writable)) return nullptr;
  const ForkWindow window;
  return std::make_unique<FileLock>(lock_file(), name, timeout, throw_if_interrupted);
}

Removal LocalCache::trim(std::optional<std::int64_t> max_bytes,
                         std::optional<std::chrono::microseconds> max_age) {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  const std::int64_t room = max_bytes.value_or(max_bytes_);
  Removal removal;
  use_or_throw(Access::read, [&](CacheFile& file) { removal = file.trim(room, max_age); });
  remove_from_older(removal,
                    [&](CacheFile& file) { return file.trim(room - removal.bytes_left, max_age); });
  return removal;
}

Removal LocalCache::clear() {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  Removal removal;
  use_or_throw(Access::read, [&](CacheFile& file) { removal = file.clear(); });
  remove_from_older(removal, &CacheFile::clear);
  return removal;
}

void LocalCache::remove_from_older(Removal& removal,
                                   const std::function<Removal(CacheFile&)>& remove) {
  older_.reset();
  try {
    const std::unique_ptr<CacheFile> file = CacheFile::open(older_path_, max_bytes_);
    if (!file) return;
    const Removal more = remove(*file);
    removal.entries += more.entries;
    removal.artifacts += more.artifacts;
    removal.bytes_left += more.bytes_left;
  } catch (const sqlite::Failure& failure) {
    if (!failure.is_damage()) throw;
    CacheFile::remove(older_path_);
  }
}

void LocalCache::read(const std::function<void(Store&)>& query) {
  use(Access::read, [&](CacheFile& file) { query(file.store()); });
  read_older(query);
}

/// A file that fails is left for its own release to mend.
void LocalCache::read_older(const std::function<void(Store&)>& query) {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  if (lacks_older_) return;
  try {
    if (!older_) older_ = CacheFile::open_to_read(older_path_);
    lacks_older_ = !older_ || older_->format() != 1;
    if (!lacks_older_) query(*older_);
  } catch (const Error&) {
    lacks_older_ = true;
  }
  if (lacks_older_) older_.reset();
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
              fmt::format("{}new kernels will be kept in memory only: {}",
                          access == Access::read ? "the cache cannot be read, and " : "",
                          failure.what()));
    return false;
  }
}

/// Reading a cache that has no file does nothing.
void LocalCache::use_or_throw(Access access, const Action& action) {
  if (file_ && file_->has_moved()) file_.reset();
  if (file_) file_->restore_log_index();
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
  if (path_.empty()) fail(ErrorCode::io, "neither KERNARY_CACHE_DIR nor HOME is set to a folder");
  create_private_folder(path_.parent_path());
  require_private(path_.parent_path());
  const FileLock turn(lock_file(), "file", longest_wait_for_renewal);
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
  if (!file_) fail(ErrorCode::io, "{} was removed as soon as it was made", path_.string());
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
