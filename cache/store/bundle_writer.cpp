#include "cache/store/bundle_writer.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "cache/base/files.h"
#include "cache/store/columns.h"
#include "cache/store/merkle_signature.h"
#include "cache/store/tables.h"

namespace kernary {

BundleSize write_bundle(const std::filesystem::path& path, BundleContents contents,
                        const std::optional<SecretKey>& signer) {
  std::vector<Entry>& entries = contents.entries;
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return std::tie(a.guard, a.target, b.revision, a.artifact, a.source, a.recipe) <
           std::tie(b.guard, b.target, a.revision, b.artifact, b.source, b.recipe);
  });
  const auto repeats = std::ranges::unique(entries, [](const Entry& a, const Entry& b) {
    return a.guard == b.guard && a.target == b.target;
  });
  entries.erase(repeats.begin(), repeats.end());

  std::set<std::string_view> used;
  for (const Entry& entry : entries) used.insert(entry.artifact);
  std::erase_if(contents.artifacts, [&](const auto& item) { return !used.contains(item.first); });

  // One program can belong to two families, and which a cache has noted depends on its history.
  for (auto& [key, artifact] : contents.artifacts) artifact.family.clear();

  Replacement file(path);
  {
    sqlite::Database database(file.path(), sqlite::Database::Mode::existing);
    // The rename makes the file safe, so SQLite needs neither a journal on disk nor to sync.
    // Pages are small because a typical artifact would leave a third of a usual one empty.
    database.execute(
        "PRAGMA page_size = 512; PRAGMA auto_vacuum = NONE; PRAGMA secure_delete = ON;"
        "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY");
    database.transaction([&] {
      tables::create_tables(database);
      std::vector<Digest> rows;
      const auto write = [&](const auto& record) {
        tables::write(database, record);
        if (signer) rows.push_back(encoded(record).raw_digest());
      };
      std::vector<OpRecord> ops;
      for (const auto& [name, op] : contents.ops) write(ops.emplace_back(op));
      for (const auto& [key, artifact] : contents.artifacts) write(artifact);
      for (const Entry& entry : entries) write(entry);
      tables::create_indexes(database);
      if (signer) MerkleSignature::write(database, std::move(rows), ops, *signer);
    });
  }
  file.commit();
  return {entries.size(), contents.artifacts.size()};
}

}  // namespace kernary
