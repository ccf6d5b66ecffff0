#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cache/store/merkle_signature.h"
#include "cache/store/records.h"
#include "cache/store/sqlite.h"

namespace kernary {

inline constexpr std::int64_t format_version = 1;

/// The entries, artifacts and ops in one SQLite file. Safe to share between threads and processes.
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
  static std::unique_ptr<Store> open_cache(const std::filesystem::path& path);

  explicit Store(sqlite::Database database) : database_(std::move(database)) {}

  [[nodiscard]] const std::string& name() const { return database_.name(); }
  /// For an owner that shares the store with no other thread.
  sqlite::Database& database() { return database_; }

  std::vector<std::int64_t> masks(std::int64_t signature);
  /// Sorted.
  std::vector<std::int64_t> buckets(std::int64_t signature, std::int64_t mask);
  std::vector<Entry> entries_at(const GuardKey& key);
  std::vector<Entry> entries_like(std::int64_t signature, std::int64_t limit);
  /// Those of an op with these sizes, whatever their dtypes and devices.
  std::vector<Entry> entries_sized(std::string_view op, std::int64_t bucket, std::int64_t limit);
  std::vector<Entry> entries_of(std::string_view op, std::int64_t limit);
  /// In the order of storing. `visit` may use the store.
  void for_each_entry(const std::function<void(const Entry&)>& visit);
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

  /// Stores the entry, and its artifact if that is missing: both, or neither.
  void insert(const Entry& entry, const Artifact* artifact);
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
  Record sealed(Record record);
  std::vector<Entry> read_entries(sqlite::Query rows);

  std::mutex mutex_;
  sqlite::Database database_;
  std::optional<MerkleSignature> seal_;
};

}  // namespace kernary
