#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "cache/store/merkle_signature.h"
#include "cache/store/records.h"
#include "cache/store/sqlite.h"

namespace kernary {

/// The records in one SQLite file, of any format. Safe to share between threads and processes.
/// Every method may throw `sqlite::Failure`, and `Untrusted` once rows are held to a signature.
class Store {
 public:
  /// Throws if the file is missing, is no bundle, is from a newer format, or is not trusted.
  static std::unique_ptr<Store> open_bundle(const std::filesystem::path& path,
                                            const Trust& trust = {});
  static std::vector<std::unique_ptr<Store>> open_bundles(
      std::span<const std::filesystem::path> paths, const Trust& trust = {});
  /// The memory must outlive the store.
  static std::unique_ptr<Store> open_bundle(std::string name, std::span<const std::byte> content,
                                            const Trust& trust);
  /// As `open_bundle`, for a file that this and other processes may change.
  static std::unique_ptr<Store> open_cache(
      const std::filesystem::path& path,
      sqlite::Database::Mode mode = sqlite::Database::Mode::existing);
  /// Reads a cache, with its write-ahead log, where it cannot or must not be written.
  static std::unique_ptr<Store> open_read_only_cache(const std::filesystem::path& path);

  /// Throws unless the database is a `what` of a format that this release reads.
  Store(sqlite::Database database, std::string_view what);

  [[nodiscard]] const std::string& name() const { return database_.name(); }
  [[nodiscard]] std::int64_t format() const { return format_; }
  /// The origin of all of a bundle's rows, whatever they claim. Nothing for a cache.
  [[nodiscard]] const std::optional<std::string>& origin() const { return origin_; }
  /// For an owner that shares the store with no other thread.
  sqlite::Database& database() { return database_; }

  std::vector<std::int64_t> masks(std::int64_t signature);
  /// The distinct keys with this signature and mask, sorted.
  std::vector<GuardKey> keys(std::int64_t signature, std::int64_t mask);
  std::vector<Entry> entries_at(const GuardKey& key);
  /// Those of a cache whose guard has exactly this text, which is the call's.
  std::vector<Entry> entries_for(const Guard& call, std::string_view guard);
  std::vector<Entry> entries_numbered(std::span<const std::int64_t> ids);
  std::vector<Entry> entries_like(std::int64_t signature, std::int64_t limit);
  /// Those of an op with these sizes, whatever their dtypes and devices.
  std::vector<Entry> entries_sized(std::string_view op, std::int64_t bucket, std::int64_t limit);
  std::vector<Entry> entries_of(std::string_view op, std::int64_t limit);
  /// In the order of storing. `visit` may use the store.
  void for_each_entry(const std::function<void(const Entry&)>& visit);
  /// Calls `visit(id, signature, guard)` for an op's entries after row `id`. Nothing is checked.
  void for_each_guard(
      std::string_view op, std::int64_t id,
      const std::function<void(std::int64_t, std::int64_t, const std::string&)>& visit);
  /// The distinct targets of the entries.
  std::vector<std::string> targets();

  std::optional<Artifact> artifact(std::string_view key);
  /// The keys that start with a prefix, sorted.
  std::vector<std::string> artifact_keys(std::string_view prefix = {});
  /// The keys of what any compiler made of a program.
  std::vector<std::string> artifacts_of(std::string_view program);
  /// The distinct programs of a family.
  std::vector<std::string> programs_in(std::string_view family);

  std::optional<OpRecord> op(std::string_view name);
  std::vector<OpRecord> ops();

  std::optional<WeightsRecord> weights(std::string_view key);
  std::vector<WeightsRecord> all_weights();
  /// Where a bundle's weights should be. Throws if the record is damaged.
  [[nodiscard]] std::filesystem::path weights_path(const WeightsRecord& record) const;

  /// Nothing unless the bundle is one part of a build.
  std::optional<ShardRecord> shard();

  /// Stores the entry, with those of the artifacts that are missing: all, or none. Returns its row.
  std::int64_t insert(const Entry& entry, std::span<const Artifact* const> artifacts = {});
  /// Replaces any older copy, which may be damaged.
  void insert(const Artifact& artifact);

  /// What SQLite's own integrity check finds wrong.
  std::vector<std::string> structural_damage();

  struct Signature {
    PublicKey signer;
    std::size_t rows;
  };
  /// Nothing if it is unsigned. Else checks it, and from now on holds every row that is read to it.
  std::optional<Signature> check_signature();

 private:
  static std::unique_ptr<Store> as_bundle(sqlite::Database database, const Trust& trust);
  template <class Record>
  Record verified(Record record);
  std::vector<Entry> read_entries(sqlite::Query rows);

  std::mutex mutex_;
  sqlite::Database database_;
  std::int64_t format_;
  std::optional<std::string> origin_;
  std::vector<std::filesystem::path> weights_folders_;  ///< In the order of trying.
  std::optional<MerkleSignature> signature_;
  std::optional<Signature> checked_signature_;
};

}  // namespace kernary
