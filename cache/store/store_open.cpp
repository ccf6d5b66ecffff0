#include <unistd.h>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/store/cache_folder.h"
#include "cache/store/store.h"
#include "cache/store/tables.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;
using sqlite::Database;
using sqlite::Failure;

std::int64_t checked_format(Database& database, std::string_view what) {
  const auto foreign = [&] {
    return Failure(fmt::format("{} is not a Kernary {}", database.name(), what),
                   Failure::Cause::not_a_database);
  };
  try {
    if (database.integer("PRAGMA application_id") != tables::application_id) throw foreign();
    const std::int64_t version = database.integer("PRAGMA user_version");
    if (version < 1) throw foreign();
    if (version > format_version) {
      fail(ErrorCode::load,
           "{} has the newer format {}, and this release reads up to format {}; upgrade Kernary",
           database.name(), version, format_version);
    }
    database.integer("SELECT id FROM entries LIMIT 1");
    return version;
  } catch (const Failure& failure) {
    if (failure.cause() == Failure::Cause::not_a_database) throw foreign();
    if (!failure.is_damage()) throw;
    throw Failure(fmt::format("the {} is damaged or cut off: {}", what, failure.what()),
                  Failure::Cause::corrupt);
  }
}

/// The folder of the path, and if that is a symbolic link, the folder of its target.
std::vector<fs::path> folders_of(const fs::path& file) {
  std::vector<fs::path> folders = {fs::absolute(file).parent_path()};
  std::error_code ignored;
  if (fs::is_symlink(file, ignored)) folders.push_back(fs::canonical(file, ignored).parent_path());
  return folders;
}

}  // namespace

Store::Store(Database database, std::string_view what)
    : database_(std::move(database)), format_(checked_format(database_, what)) {}

std::unique_ptr<Store> Store::as_bundle(Database database, const Trust& trust) {
  auto store = std::make_unique<Store>(std::move(database), "bundle");
  store->origin_ =
      trust.demands_signatures() ? store->signature_.emplace(store->database_).check(trust) : "";
  return store;
}

std::unique_ptr<Store> Store::open_bundle(const fs::path& path, const Trust& trust) {
  if (::access(path.c_str(), R_OK) != 0) fail_on_file("open the bundle", path);
  if (!fs::is_regular_file(path)) {
    fail(ErrorCode::io, "cannot open the bundle {}: it is not a regular file", path.string());
  }
  auto store = as_bundle(Database(path, Database::Mode::immutable), trust);
  store->weights_folders_ = folders_of(path);
  return store;
}

std::vector<std::unique_ptr<Store>> Store::open_bundles(std::span<const fs::path> paths,
                                                        const Trust& trust) {
  std::vector<std::unique_ptr<Store>> bundles;
  for (const auto& path : paths) bundles.push_back(open_bundle(path, trust));
  return bundles;
}

std::unique_ptr<Store> Store::open_bundle(std::string name, std::span<const std::byte> content,
                                          const Trust& trust) {
  auto store = as_bundle(Database(std::move(name), content), trust);
  std::error_code ignored;
  store->weights_folders_ = {fs::read_symlink("/proc/self/exe", ignored).parent_path()};
  return store;
}

std::unique_ptr<Store> Store::open_cache(const fs::path& path, Database::Mode mode) {
  auto store = std::make_unique<Store>(Database(path, mode), "cache");
  store->weights_folders_ = {weights_folder_of(path)};
  return store;
}

std::unique_ptr<Store> Store::open_read_only_cache(const fs::path& path) {
  // Without a log the file is whole, and any other mode would leave an empty log behind.
  if (std::error_code ignored; fs::exists(path.native() + "-wal", ignored)) {
    for (const auto mode : {Database::Mode::read_only, Database::Mode::unlocked}) {
      try {
        return open_cache(path, mode);
      } catch (const Failure& failure) {
        if (failure.cause() == Failure::Cause::busy) throw;
      }
    }
  }
  return open_cache(path, Database::Mode::immutable);
}

}  // namespace kernary
