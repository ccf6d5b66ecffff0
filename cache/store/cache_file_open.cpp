#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/store/cache_file.h"
#include "cache/store/cache_folder.h"
#include "cache/store/tables.h"

namespace kernary {

namespace fs = std::filesystem;

namespace {

std::array<fs::path, 3> journals_of(const fs::path& path) {
  const std::string& name = path.native();
  return {name + "-wal", name + "-shm", name + "-journal"};
}

/// 0 if there is no file.
ino_t inode_of_regular_file(const fs::path& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR) return 0;
    fail_on_file("open", path);
  }
  if (!S_ISREG(status.st_mode))
    fail(ErrorCode::io, "{} is not a regular file; remove it", path.string());
  return status.st_ino;
}

void require_all_private(const fs::path& path) {
  require_private(path.parent_path());
  require_private(path);
  require_private(weights_folder_of(path));
  for (const fs::path& journal : journals_of(path)) require_private(journal);
}

std::unique_ptr<Store> open_for_writing(const fs::path& path, std::int64_t max_bytes) {
  for (const fs::path& needed : {path.parent_path(), path}) {
    if (::faccessat(AT_FDCWD, needed.c_str(), W_OK, AT_EACCESS) != 0) {
      const std::string cause = std::generic_category().message(errno);
      throw sqlite::Failure(fmt::format("cannot write {}: {}", needed.string(), cause),
                            sqlite::Failure::Cause::other);
    }
  }
  std::unique_ptr<Store> store = Store::open_cache(path);
  sqlite::Database& database = store->database();
  if (database.is_read_only()) {
    throw sqlite::Failure(path.string() + ": its header forbids writing",
                          sqlite::Failure::Cause::corrupt);
  }
  // A power cut may lose the last entries, which are rebuilt. The log stays small beside the cap.
  const auto log_pages = std::clamp<std::int64_t>(max_bytes / 8 / tables::page_bytes, 16, 1000);
  database.execute(fmt::format(
      "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"
      "PRAGMA cell_size_check = ON; PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {}",
      log_pages, 2 * log_pages * tables::page_bytes));
  // It may have been made on a local disk, and copied here.
  if (!is_on_local_file_system(path)) database.execute("PRAGMA journal_mode = DELETE");
  return store;
}

void write_empty_cache(const fs::path& path) {
  // SQLite gives the journals the same permissions.
  if (!Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) {
    fail_on_file("create", path);
  }
  sqlite::Database database(path, sqlite::Database::Mode::existing);
  database.execute(
      fmt::format("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA page_size = {};"
                  "PRAGMA auto_vacuum = FULL",
                  tables::page_bytes));
  database.transaction([&] {
    tables::create_tables(database);
    tables::create_indexes(database);
    tables::create_cache_tables(database);
  });
  // A write-ahead log needs memory that all of the file's users share.
  if (is_on_local_file_system(path)) database.execute("PRAGMA journal_mode = WAL");
}

}  // namespace

CacheFile::CacheFile(std::unique_ptr<Store> store, std::int64_t max_bytes,
                     std::optional<std::string> read_only_cause)
    : store_(std::move(store)),
      database_(store_->database()),
      max_bytes_(max_bytes),
      read_only_cause_(std::move(read_only_cause)),
      log_index_(store_->name() + "-shm") {
  restore_log_index();
}

// Closing the database reads the index too.
CacheFile::~CacheFile() { restore_log_index(); }

void CacheFile::restore_log_index() {
  struct stat status{};
  if (::stat(log_index_.c_str(), &status) != 0) return;
  if (log_index_inode_ == 0) log_index_inode_ = status.st_ino;
  if (status.st_ino != log_index_inode_) return;
  // By its path, because closing a descriptor would release this process's locks on the file.
  if (status.st_size >= log_index_bytes_ || ::truncate(log_index_.c_str(), log_index_bytes_) != 0) {
    log_index_bytes_ = status.st_size;
  }
}

std::unique_ptr<Store> CacheFile::open_to_read(const fs::path& path) {
  if (inode_of_regular_file(path) == 0) return nullptr;
  require_all_private(path);
  return Store::open_read_only_cache(path);
}

std::unique_ptr<CacheFile> CacheFile::open(const fs::path& path, std::int64_t max_bytes) {
  const ino_t inode = inode_of_regular_file(path);
  if (inode == 0) return nullptr;
  require_all_private(path);
  std::unique_ptr<Store> store;
  std::optional<std::string> read_only_cause;
  try {
    store = open_for_writing(path, max_bytes);
  } catch (const sqlite::Failure& failure) {
    if (inode_of_regular_file(path) != inode) return nullptr;
    if (failure.cause() != sqlite::Failure::Cause::other) throw;
    read_only_cause = failure.what();
    try {
      store = Store::open_read_only_cache(path);
    } catch (const sqlite::Failure&) {
      throw failure;
    }
  }
  // If it was replaced meanwhile, the connection may have one file and the other's log.
  if (store->database().has_moved()) return nullptr;
  return std::unique_ptr<CacheFile>(
      new CacheFile(std::move(store), max_bytes, std::move(read_only_cause)));
}

bool CacheFile::remove(const fs::path& path) {
  // The database first, so that nobody can open it once its journals are going.
  const bool is_removed = ::unlink(path.c_str()) == 0;
  for (const fs::path& journal : journals_of(path)) ::unlink(journal.c_str());
  return is_removed;
}

void CacheFile::create(const fs::path& path) {
  const fs::path draft = path.native() + "-new";
  remove(draft);
  try {
    write_empty_cache(draft);
    remove(path);
    if (::rename(draft.c_str(), path.c_str()) != 0) fail_on_file("create", path);
  } catch (const Error&) {
    remove(draft);
    throw;
  }
}

}  // namespace kernary
