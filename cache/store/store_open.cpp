#include <unistd.h>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/store/store.h"
#include "cache/store/tables.h"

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
    if (!failure.is_damage()) throw;
    throw Failure(fmt::format("the {} is damaged or cut off: {}", what, failure.what()),
                  Failure::Cause::corrupt);
  }
}

}  // namespace

std::unique_ptr<Store> Store::as_bundle(Database database, const Trust& trust) {
  check_format(database, "bundle");
  auto store = std::make_unique<Store>(std::move(database));
  if (trust.demands_signatures()) store->seal_.emplace(store->database_).check(trust);
  return store;
}

std::unique_ptr<Store> Store::open_bundle(const std::filesystem::path& path, const Trust& trust) {
  if (::access(path.c_str(), R_OK) != 0) fail_on_file("open the bundle", path);
  if (!std::filesystem::is_regular_file(path)) {
    fail("cannot open the bundle {}: it is not a regular file", path.string());
  }
  Database database(path, Database::Mode::immutable);
  return as_bundle(std::move(database), trust);
}

std::vector<std::unique_ptr<Store>> Store::open_bundles(
    std::span<const std::filesystem::path> paths, const Trust& trust) {
  std::vector<std::unique_ptr<Store>> bundles;
  for (const auto& path : paths) bundles.push_back(open_bundle(path, trust));
  return bundles;
}

std::unique_ptr<Store> Store::open_bundle(std::string name, std::span<const std::byte> content,
                                          const Trust& trust) {
  Database database(std::move(name), content);
  return as_bundle(std::move(database), trust);
}

std::unique_ptr<Store> Store::open_cache(const std::filesystem::path& path) {
  Database database(path, Database::Mode::existing);
  check_format(database, "cache");
  return std::make_unique<Store>(std::move(database));
}

}  // namespace kernary
