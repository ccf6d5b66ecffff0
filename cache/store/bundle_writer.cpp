#include "cache/store/bundle_writer.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "cache/base/files.h"
#include "cache/store/columns.h"
#include "cache/store/merkle_signature.h"
#include "cache/store/tables.h"

namespace kernary {
namespace {

void keep_the_winners(std::vector<Entry>& entries) {
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return std::tie(a.guard, a.target, b.revision, b.rank, a.artifact, a.source, a.recipe,
                    b.format) < std::tie(b.guard, b.target, a.revision, a.rank, b.artifact,
                                         b.source, b.recipe, a.format);
  });
  const auto repeats = std::ranges::unique(entries, [](const Entry& kept, const Entry& next) {
    return kept.guard == next.guard && kept.target == next.target &&
           (kept.revision != next.revision || kept.rank == next.rank);
  });
  entries.erase(repeats.begin(), repeats.end());
}

void drop_what_is_unused(BundleContents& contents) {
  std::set<std::string> artifacts;
  std::set<std::string> weights;
  for (const Entry& entry : contents.entries) {
    for (std::string& key : entry.artifacts()) artifacts.insert(std::move(key));
    weights.insert(entry.weights);
  }
  std::erase_if(contents.artifacts,
                [&](const auto& item) { return !artifacts.contains(item.first); });
  std::erase_if(contents.weights, [&](const auto& item) { return !weights.contains(item.first); });
}

/// A row's origin, and which of a program's families a cache has noted, depend on its history.
void forget_history(BundleContents& contents) {
  for (Entry& entry : contents.entries) entry.origin.clear();
  for (auto& [key, weights] : contents.weights) weights.origin.clear();
  for (auto& [key, artifact] : contents.artifacts) {
    artifact.origin.clear();
    artifact.family.clear();
  }
}

}  // namespace

BundleSize write_bundle(const std::filesystem::path& path, BundleContents contents,
                        const std::optional<SecretKey>& signer) {
  keep_the_winners(contents.entries);
  drop_what_is_unused(contents);
  forget_history(contents);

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
      for (const auto& [key, weights] : contents.weights) write(weights);
      for (const Entry& entry : contents.entries) write(entry);
      if (contents.shard) write(*contents.shard);
      tables::create_indexes(database);
      if (signer) MerkleSignature::write(database, std::move(rows), ops, *signer);
    });
  }
  file.commit();
  return {contents.entries.size(), contents.artifacts.size()};
}

}  // namespace kernary
