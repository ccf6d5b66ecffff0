#include <unistd.h>

#include <chrono>
#include <thread>

#include "cache/files.h"
#include "cache/store.h"
#include "cache/tables.h"
#include "cache/text.h"

namespace kernary {
namespace {

using sqlite::Database;
using sqlite::Failure;

void check_format(Database& database, std::string_view what) {
  const auto foreign = [&] {
    return Failure(fmt::format("{} is not a Kernary {}", database.name(), what),
                   Failure::Cause::not_a_database);
  };
  try {
    if (database.integer("PRAGMA application_id") != tables::application_id) throw foreign();
    if (const auto version = database.integer("PRAGMA user_version"); version != format_version) {
      if (version < 1) throw foreign();
      fail("{} has the newer format {}, and this release reads format {}; upgrade Kernary",
           database.name(), version, format_version);
    }
    database.integer("SELECT id FROM entries LIMIT 1");
  } catch (const Failure& failure) {
    if (failure.cause() == Failure::Cause::not_a_database) throw foreign();
    if (failure.cause() == Failure::Cause::busy) throw;
    throw Failure(fmt::format("the {} is damaged or cut off: {}", what, failure.what()),
                  Failure::Cause::corrupt);
  }
}

/// SQLite answers BUSY here at once, without its busy handler, if another process is doing the
/// same.
void switch_to_write_ahead_log(Database& database) {
  for (int attempts_left = 200;; --attempts_left) {
    const auto start = std::chrono::steady_clock::now();
    try {
      return database.execute("PRAGMA journal_mode = WAL");
    } catch (const Failure& failure) {
      const bool has_waited = std::chrono::steady_clock::now() - start > std::chrono::seconds(1);
      if (failure.cause() != Failure::Cause::busy || has_waited || attempts_left == 0) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
}

}  // namespace

std::unique_ptr<Store> Store::open_bundle(const std::filesystem::path& path) {
  if (::access(path.c_str(), R_OK) != 0) fail_on_file("open the bundle", path);
  if (!std::filesystem::is_regular_file(path)) {
    fail("cannot open the bundle {}: it is not a regular file", path.string());
  }
  Database database(path, Database::Mode::immutable);
  check_format(database, "bundle");
  return std::make_unique<Store>(std::move(database));
}

std::vector<std::unique_ptr<Store>> Store::open_bundles(
    std::span<const std::filesystem::path> paths) {
  std::vector<std::unique_ptr<Store>> bundles;
  for (const auto& path : paths) bundles.push_back(open_bundle(path));
  return bundles;
}

std::unique_ptr<Store> Store::open_bundle(std::string name, std::span<const std::byte> content) {
  Database database(std::move(name), content);
  check_format(database, "bundle");
  return std::make_unique<Store>(std::move(database));
}

std::unique_ptr<Store> Store::open_cache(const std::filesystem::path& path) {
  Database database(path, Database::Mode::create);
  // A power cut may lose the last entries, which are rebuilt. It cannot corrupt the file.
  database.execute("PRAGMA synchronous = NORMAL");
  const auto is_blank = [&] { return database.integer("SELECT count(*) FROM sqlite_master") == 0; };
  if (is_blank()) {
    database.execute("PRAGMA auto_vacuum = INCREMENTAL");
    switch_to_write_ahead_log(database);
    database.transaction([&] {
      if (!is_blank()) return;
      tables::create_tables(database);
      tables::create_indexes(database);
    });
  }
  check_format(database, "cache");
  return std::make_unique<Store>(std::move(database));
}

}  // namespace kernary
