#include "cache/store/tables.h"

#include "cache/base/text.h"
#include "cache/store/columns.h"

namespace kernary::tables {
namespace {

template <class Record>
std::int64_t checksum(const Record& record, std::int64_t format = format_version) {
  Hasher hasher;
  add_columns(hasher, record, format);
  if constexpr (requires { record.origin; }) {
    if (!record.origin.empty()) hasher.add(record.origin);
  }
  return hasher.checksum();
}

template <class Record>
Record checked(Record record, std::int64_t stored, std::int64_t format = format_version) {
  record.damaged = checksum(record, format) != stored;
  return record;
}

}  // namespace

void create_tables(sqlite::Database& database) {
  database.execute(fmt::format(
      "PRAGMA application_id = {}; PRAGMA user_version = {};"
      "CREATE TABLE ops (name TEXT PRIMARY KEY, built_in INTEGER, source TEXT, declarations TEXT,"
      " checksum INTEGER);"
      "CREATE TABLE entries (id INTEGER PRIMARY KEY, op TEXT, signature INTEGER, mask INTEGER,"
      " bucket INTEGER, guard TEXT, target TEXT, source TEXT, revision INTEGER, compiler TEXT,"
      " recipe TEXT, artifact TEXT, checksum INTEGER, layout INTEGER, weights TEXT, rank INTEGER,"
      " provisional INTEGER, origin TEXT);"
      "CREATE TABLE artifacts (key TEXT PRIMARY KEY, program TEXT, compiler TEXT, target TEXT,"
      " family TEXT, plan TEXT, source BLOB, checksum INTEGER, image BLOB, origin TEXT);"
      "CREATE TABLE weights (key TEXT PRIMARY KEY, digest TEXT, fast_checksum INTEGER,"
      " bytes INTEGER, checksum INTEGER, origin TEXT) WITHOUT ROWID;"
      "CREATE TABLE shard (number INTEGER, count INTEGER, build TEXT, checksum INTEGER);",
      application_id, format_version));
}

void create_indexes(sqlite::Database& database) {
  database.execute(
      "CREATE INDEX entries_by_key ON entries (signature, mask, bucket, layout);"
      "CREATE INDEX entries_by_op ON entries (op, bucket);"
      "CREATE INDEX artifacts_by_program ON artifacts (program);"
      "CREATE INDEX artifacts_by_family ON artifacts (family);");
}

void create_cache_tables(sqlite::Database& database) {
  database.execute(
      "CREATE INDEX entries_by_guard ON entries (guard);"
      "CREATE TABLE uses (item PRIMARY KEY, time INTEGER) WITHOUT ROWID;"
      "CREATE INDEX uses_by_time ON uses (time);"
      "CREATE TABLE last_insert (time INTEGER); INSERT INTO last_insert VALUES (0);");
}

void write(sqlite::Database& database, const Entry& e) {
  database
      .query("INSERT INTO entries VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)", e.op,
             e.key.signature, e.key.mask, e.key.bucket, e.guard, e.target, e.source, e.revision,
             e.compiler, e.recipe, e.artifact, checksum(e), e.key.layout, e.weights, e.rank,
             std::int64_t{e.provisional}, e.origin)
      .next();
}

void write(sqlite::Database& database, const Artifact& a) {
  database
      .query("INSERT OR REPLACE INTO artifacts VALUES (?,?,?,?,?,?,?,?,?,?)", a.key, a.program,
             a.compiler, a.target, a.family, a.plan, sqlite::Blob{a.source}, checksum(a),
             sqlite::Blob{a.image}, a.origin)
      .next();
}

void write(sqlite::Database& database, const OpRecord& op) {
  database
      .query("INSERT OR REPLACE INTO ops VALUES (?,?,?,?,?)", op.name, std::int64_t{op.built_in},
             op.source, op.declarations, checksum(op))
      .next();
}

void write(sqlite::Database& database, const WeightsRecord& w) {
  database
      .query("INSERT OR REPLACE INTO weights VALUES (?,?,?,?,?,?)", w.key, w.digest,
             w.fast_checksum, w.bytes, checksum(w), w.origin)
      .next();
}

void write(sqlite::Database& database, const ShardRecord& shard) {
  database
      .query("INSERT INTO shard VALUES (?,?,?,?)", shard.number, shard.count, shard.build,
             checksum(shard))
      .next();
}

Entry read_entry(const sqlite::Query& row, std::int64_t format) {
  return checked(Entry{.op = row.bytes(1),
                       .key = {row.integer(2), row.integer(3), row.integer(4), row.integer(13)},
                       .guard = row.bytes(5),
                       .target = row.bytes(6),
                       .source = row.bytes(7),
                       .revision = row.integer(8),
                       .compiler = row.bytes(9),
                       .recipe = row.bytes(10),
                       .artifact = row.bytes(11),
                       .weights = row.bytes(14),
                       .rank = row.integer(15),
                       .provisional = row.integer(16) != 0,
                       .origin = row.bytes(17),
                       .format = format,
                       .id = row.integer(0)},
                 row.integer(12), format);
}

Artifact read_artifact(const sqlite::Query& row) {
  return checked(Artifact{.key = row.bytes(0),
                          .program = row.bytes(1),
                          .compiler = row.bytes(2),
                          .target = row.bytes(3),
                          .family = row.bytes(4),
                          .plan = row.bytes(5),
                          .source = row.bytes(6),
                          .image = row.bytes(8),
                          .origin = row.bytes(9)},
                 row.integer(7));
}

OpRecord read_op(const sqlite::Query& row) {
  return checked(OpRecord{.name = row.bytes(0),
                          .built_in = row.integer(1) != 0,
                          .source = row.bytes(2),
                          .declarations = row.bytes(3)},
                 row.integer(4));
}

WeightsRecord read_weights(const sqlite::Query& row) {
  return checked(WeightsRecord{.key = row.bytes(0),
                               .digest = row.bytes(1),
                               .fast_checksum = row.integer(2),
                               .bytes = row.integer(3),
                               .origin = row.bytes(5)},
                 row.integer(4));
}

ShardRecord read_shard(const sqlite::Query& row) {
  return checked(
      ShardRecord{.number = row.integer(0), .count = row.integer(1), .build = row.bytes(2)},
      row.integer(3));
}

}  // namespace kernary::tables
