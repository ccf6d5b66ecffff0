#include "cache/store/store.h"

#include "cache/store/columns.h"
#include "cache/store/tables.h"

namespace kernary {
namespace {

template <class Read>
auto all_rows(sqlite::Query rows, Read read) {
  std::vector<decltype(read(rows))> values;
  while (rows.next()) values.push_back(read(rows));
  return values;
}

std::int64_t first_integer(const sqlite::Query& row) { return row.integer(0); }
std::string first_text(const sqlite::Query& row) { return row.bytes(0); }

}  // namespace

template <class Record>
Record Store::sealed(Record record) {
  if (seal_) seal_->require(encoded(record).raw_digest());
  return record;
}

std::vector<Entry> Store::read_entries(sqlite::Query rows) {
  return all_rows(std::move(rows),
                  [&](const sqlite::Query& row) { return sealed(tables::read_entry(row)); });
}

std::vector<std::int64_t> Store::masks(std::int64_t signature) {
  const std::scoped_lock lock(mutex_);
  // One seek for each mask, where DISTINCT would visit every entry.
  std::vector<std::int64_t> masks;
  for (std::int64_t last = -1;; masks.push_back(last)) {
    sqlite::Query row = database_.query(
        "SELECT mask FROM entries WHERE signature = ? AND mask > ? ORDER BY mask LIMIT 1",
        signature, last);
    if (!row.next() || row.integer(0) <= last) return masks;
    last = row.integer(0);
  }
}

std::vector<std::int64_t> Store::buckets(std::int64_t signature, std::int64_t mask) {
  const std::scoped_lock lock(mutex_);
  return all_rows(
      database_.query("SELECT bucket FROM entries WHERE signature = ? AND mask = ? ORDER BY bucket",
                      signature, mask),
      first_integer);
}

std::vector<Entry> Store::entries_at(const GuardKey& key) {
  const std::scoped_lock lock(mutex_);
  return read_entries(
      database_.query("SELECT * FROM entries WHERE signature = ? AND mask = ? AND bucket = ?",
                      key.signature, key.mask, key.bucket));
}

std::vector<Entry> Store::entries_like(std::int64_t signature, std::int64_t limit) {
  const std::scoped_lock lock(mutex_);
  return read_entries(
      database_.query("SELECT * FROM entries WHERE signature = ? LIMIT ?", signature, limit));
}

std::vector<Entry> Store::entries_sized(std::string_view op, std::int64_t bucket,
                                        std::int64_t limit) {
  const std::scoped_lock lock(mutex_);
  return read_entries(database_.query("SELECT * FROM entries WHERE op = ? AND bucket = ? LIMIT ?",
                                      op, bucket, limit));
}

std::vector<Entry> Store::entries_of(std::string_view op, std::int64_t limit) {
  const std::scoped_lock lock(mutex_);
  return read_entries(database_.query("SELECT * FROM entries WHERE op = ? LIMIT ?", op, limit));
}

void Store::for_each_entry(const std::function<void(const Entry&)>& visit) {
  std::int64_t last = 0;
  const auto next_page = [&] {
    const std::scoped_lock lock(mutex_);
    return all_rows(
        database_.query("SELECT * FROM entries WHERE id > ? ORDER BY id LIMIT 1024", last),
        [&](const sqlite::Query& row) {
          if (row.integer(0) <= last) {
            throw sqlite::Failure(name() + ": its rows are out of order",
                                  sqlite::Failure::Cause::corrupt);
          }
          last = row.integer(0);
          return sealed(tables::read_entry(row));
        });
  };
  for (auto page = next_page(); !page.empty(); page = next_page()) {
    for (const Entry& entry : page) visit(entry);
  }
}

std::vector<std::string> Store::targets() {
  const std::scoped_lock lock(mutex_);
  return all_rows(database_.query("SELECT DISTINCT target FROM entries"), first_text);
}

std::optional<Artifact> Store::artifact(std::string_view key) {
  const std::scoped_lock lock(mutex_);
  sqlite::Query row = database_.query("SELECT * FROM artifacts WHERE key = ?", key);
  if (!row.next()) return std::nullopt;
  Artifact artifact = sealed(tables::read_artifact(row));
  artifact.damaged |= artifact.key != key;  // A damaged index can lead to another, sound row.
  return artifact;
}

std::vector<std::string> Store::artifact_keys(std::string_view prefix) {
  const std::scoped_lock lock(mutex_);
  return all_rows(
      database_.query("SELECT key FROM artifacts WHERE key >= ?1 AND key < ?1 || '~' ORDER BY key",
                      prefix),
      first_text);
}

std::vector<std::string> Store::artifacts_of(std::string_view program) {
  const std::scoped_lock lock(mutex_);
  return all_rows(database_.query("SELECT key FROM artifacts WHERE program = ?", program),
                  first_text);
}

std::vector<std::string> Store::programs_in(std::string_view family) {
  const std::scoped_lock lock(mutex_);
  return all_rows(
      database_.query("SELECT DISTINCT program FROM artifacts WHERE family = ?", family),
      first_text);
}

std::optional<OpRecord> Store::op(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  sqlite::Query row = database_.query("SELECT * FROM ops WHERE name = ?", name);
  if (!row.next()) return std::nullopt;
  OpRecord op = sealed(tables::read_op(row));
  op.damaged |= op.name != name;
  return op;
}

std::vector<OpRecord> Store::ops() {
  const std::scoped_lock lock(mutex_);
  auto all = all_rows(database_.query("SELECT * FROM ops ORDER BY name"), tables::read_op);
  if (seal_) seal_->require(all);
  return all;
}

void Store::insert(const Entry& entry, const Artifact* artifact) {
  const std::scoped_lock lock(mutex_);
  database_.transaction([&] {
    if (artifact != nullptr &&
        database_.integer("SELECT 1 FROM artifacts WHERE key = ?", artifact->key) == 0) {
      tables::write(database_, *artifact);
    }
    database_
        .query(
            "DELETE FROM entries WHERE signature = ? AND mask = ? AND bucket = ? AND guard = ?"
            " AND target = ? AND source = ? AND compiler = ?",
            entry.key.signature, entry.key.mask, entry.key.bucket, entry.guard, entry.target,
            entry.source, entry.compiler)
        .next();
    tables::write(database_, entry);
  });
}

void Store::insert(const Artifact& artifact) {
  const std::scoped_lock lock(mutex_);
  database_.transaction([&] { tables::write(database_, artifact); });
}

std::vector<std::string> Store::structural_damage() {
  const std::scoped_lock lock(mutex_);
  auto findings = all_rows(database_.query("PRAGMA integrity_check(10)"), first_text);
  std::erase(findings, "ok");
  return findings;
}

std::optional<Store::Signature> Store::check_signature() {
  const std::scoped_lock lock(mutex_);
  if (!seal_ && seal_.emplace(database_).is_empty()) seal_.reset();
  if (!seal_) return std::nullopt;
  const auto signer = seal_->signer();
  if (!signer) fail_as_altered(name());
  return Signature{*signer, seal_->rows()};
}

}  // namespace kernary
