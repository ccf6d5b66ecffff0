#include "cache/store/store.h"

#include "cache/base/text.h"
#include "cache/store/columns.h"
#include "cache/store/tables.h"
#include "cache/store/weights_file.h"

namespace kernary {
namespace {

template <class Read>
auto all_rows(sqlite::Query rows, Read read) {
  std::vector<decltype(read(rows))> values;
  while (rows.next()) values.push_back(read(rows));
  return values;
}

std::string first_text(const sqlite::Query& row) { return row.bytes(0); }

}  // namespace

template <class Record>
Record Store::verified(Record record) {
  if (signature_) signature_->require(encoded(record, format_).raw_digest());
  if constexpr (requires { record.origin; }) {
    if (origin_) record.origin = *origin_;
  }
  return record;
}

std::vector<Entry> Store::read_entries(sqlite::Query rows) {
  return all_rows(std::move(rows), [&](const sqlite::Query& row) {
    return verified(tables::read_entry(row, format_));
  });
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

std::vector<GuardKey> Store::keys(std::int64_t signature, std::int64_t mask) {
  const std::scoped_lock lock(mutex_);
  return all_rows(database_.query(format_ == 1 ? "SELECT DISTINCT bucket, 0 FROM entries"
                                                 " WHERE signature = ? AND mask = ? ORDER BY 1"
                                               : "SELECT DISTINCT bucket, layout FROM entries"
                                                 " WHERE signature = ? AND mask = ? ORDER BY 1, 2",
                                  signature, mask),
                  [&](const sqlite::Query& row) {
                    return GuardKey{signature, mask, row.integer(0), row.integer(1)};
                  });
}

std::vector<Entry> Store::entries_at(const GuardKey& key) {
  const std::scoped_lock lock(mutex_);
  return read_entries(database_.query(
      format_ == 1
          ? "SELECT * FROM entries WHERE signature = ? AND mask = ? AND bucket = ? AND 0 = ?"
          : "SELECT * FROM entries WHERE signature = ? AND mask = ? AND bucket = ? AND layout = ?",
      key.signature, key.mask, key.bucket, key.layout));
}

std::vector<Entry> Store::entries_for(const Guard& call, std::string_view guard) {
  const std::scoped_lock lock(mutex_);
  if (format_ > 1) {
    return read_entries(database_.query("SELECT * FROM entries WHERE guard = ?", guard));
  }
  const GuardKey key = key_of(call);
  return read_entries(database_.query(
      "SELECT * FROM entries WHERE signature = ? AND mask = ? AND bucket = ? AND guard = ?",
      key.signature, key.mask, key.bucket, guard));
}

std::vector<Entry> Store::entries_numbered(std::span<const std::int64_t> ids) {
  const std::scoped_lock lock(mutex_);
  std::vector<Entry> entries;
  for (const std::int64_t id : ids) {
    sqlite::Query row = database_.query("SELECT * FROM entries WHERE id = ?", id);
    if (row.next()) entries.push_back(verified(tables::read_entry(row, format_)));
  }
  return entries;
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
          return verified(tables::read_entry(row, format_));
        });
  };
  for (auto page = next_page(); !page.empty(); page = next_page()) {
    for (const Entry& entry : page) visit(entry);
  }
}

void Store::for_each_guard(
    std::string_view op, std::int64_t id,
    const std::function<void(std::int64_t, std::int64_t, const std::string&)>& visit) {
  const std::scoped_lock lock(mutex_);
  // The index suits the first reading. The plus sign makes a later one visit only the new rows.
  sqlite::Query rows =
      database_.query(id == 0 ? "SELECT id, signature, guard FROM entries WHERE op = ? AND +id > ?"
                              : "SELECT id, signature, guard FROM entries WHERE +op = ? AND id > ?",
                      op, id);
  while (rows.next()) visit(rows.integer(0), rows.integer(1), rows.bytes(2));
}

std::vector<std::string> Store::targets() {
  const std::scoped_lock lock(mutex_);
  return all_rows(database_.query("SELECT DISTINCT target FROM entries"), first_text);
}

std::optional<Artifact> Store::artifact(std::string_view key) {
  const std::scoped_lock lock(mutex_);
  sqlite::Query row = database_.query("SELECT * FROM artifacts WHERE key = ?", key);
  if (!row.next()) return std::nullopt;
  Artifact artifact = verified(tables::read_artifact(row));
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
  OpRecord op = verified(tables::read_op(row));
  op.damaged |= op.name != name;
  return op;
}

std::vector<OpRecord> Store::ops() {
  const std::scoped_lock lock(mutex_);
  auto all = all_rows(database_.query("SELECT * FROM ops ORDER BY name"), tables::read_op);
  if (signature_) signature_->require(all);
  return all;
}

std::optional<WeightsRecord> Store::weights(std::string_view key) {
  if (format_ == 1) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  sqlite::Query row = database_.query("SELECT * FROM weights WHERE key = ?", key);
  if (!row.next()) return std::nullopt;
  return verified(tables::read_weights(row));
}

std::vector<WeightsRecord> Store::all_weights() {
  if (format_ == 1) return {};
  const std::scoped_lock lock(mutex_);
  return all_rows(database_.query("SELECT * FROM weights ORDER BY key"),
                  [&](const sqlite::Query& row) { return verified(tables::read_weights(row)); });
}

std::filesystem::path Store::weights_path(const WeightsRecord& record) const {
  if (record.damaged) {
    fail(ErrorCode::damaged, "{} has a damaged record of its weights; build it again", name());
  }
  const std::string file = weights_file_name(record);
  for (const std::filesystem::path& folder : weights_folders_) {
    std::error_code ignored;
    if (std::filesystem::exists(folder / file, ignored)) return folder / file;
  }
  return weights_folders_.front() / file;
}

std::optional<ShardRecord> Store::shard() {
  if (format_ == 1) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  sqlite::Query row = database_.query("SELECT * FROM shard");
  if (!row.next()) return std::nullopt;
  return verified(tables::read_shard(row));
}

std::int64_t Store::insert(const Entry& entry, std::span<const Artifact* const> artifacts) {
  const std::scoped_lock lock(mutex_);
  std::int64_t id = 0;
  database_.transaction([&] {
    for (const Artifact* artifact : artifacts) {
      // A copy that somebody vouches for replaces any but one that was built here.
      if (database_.integer(
              "SELECT 1 FROM artifacts WHERE key = ?1 AND (?2 = '' OR origin IN (?2, ?3))",
              artifact->key, artifact->origin, local_origin) == 0) {
        tables::write(database_, *artifact);
      }
    }
    database_.change(
        "DELETE FROM entries WHERE guard = ? AND +bucket = ? AND target = ? AND source = ?"
        " AND compiler = ? AND rank = ?",
        entry.guard, entry.key.bucket, entry.target, entry.source, entry.compiler, entry.rank);
    tables::write(database_, entry);
    id = database_.integer("SELECT last_insert_rowid()");
  });
  return id;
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
  if (checked_signature_) return checked_signature_;
  if (!signature_ && signature_.emplace(database_).is_empty()) signature_.reset();
  if (!signature_) return std::nullopt;
  const auto signer = signature_->signer();
  if (!signer) fail_as_altered(name());
  return checked_signature_ = Signature{*signer, signature_->rows()};
}

}  // namespace kernary
