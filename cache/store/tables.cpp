#include "cache/store/tables.h"

#include "cache/base/text.h"
#include "cache/store/columns.h"
#include "cache/store/store.h"

namespace kernary::tables {
namespace {

template <class Record>
std::int64_t checksum(const Record& record) {
  Hasher hasher;
  add_columns(hasher, record);
  return hasher.checksum();
}

template <class Record>
Record checked(Record record, std::int64_t stored) {
  record.damaged = checksum(record) != stored;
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
      " recipe TEXT, artifact TEXT, checksum INTEGER);"
      "CREATE TABLE artifacts (key TEXT PRIMARY KEY, program TEXT, compiler TEXT, target TEXT,"
      " family TEXT, plan TEXT, source BLOB, checksum INTEGER, image BLOB);",
      application_id, format_version));
}

void create_indexes(sqlite::Database& database) {
  database.execute(
      "CREATE INDEX entries_by_key ON entries (signature, mask, bucket);"
      "CREATE INDEX entries_by_op ON entries (op, bucket);"
      "CREATE INDEX artifacts_by_program ON artifacts (program);"
      "CREATE INDEX artifacts_by_family ON artifacts (family);");
}

void create_usage_tables(sqlite::Database& database) {
  database.execute(
      "CREATE TABLE uses (item PRIMARY KEY, time INTEGER) WITHOUT ROWID;"
      "CREATE INDEX uses_by_time ON uses (time);"
      "CREATE TABLE last_insert (time INTEGER); INSERT INTO last_insert VALUES (0);");
}

void write(sqlite::Database& database, const Entry& e) {
  database
      .query("INSERT INTO entries VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?)", e.op, e.key.signature,
             e.key.mask, e.key.bucket, e.guard, e.target, e.source, e.revision, e.compiler,
             e.recipe, e.artifact, checksum(e))
      .next();
}

void write(sqlite::Database& database, const Artifact& a) {
  database
      .query("INSERT OR REPLACE INTO artifacts VALUES (?,?,?,?,?,?,?,?,?)", a.key, a.program,
             a.compiler, a.target, a.family, a.plan, sqlite::Blob{a.source}, checksum(a),
             sqlite::Blob{a.image})
      .next();
}

void write(sqlite::Database& database, const OpRecord& op) {
  database
      .query("INSERT OR REPLACE INTO ops VALUES (?,?,?,?,?)", op.name, std::int64_t{op.built_in},
             op.source, op.declarations, checksum(op))
      .next();
}

Entry read_entry(const sqlite::Query& row) {
  return checked(Entry{.op = row.bytes(1),
                       .key = {row.integer(2), row.integer(3), row.integer(4)},
                       .guard = row.bytes(5),
                       .target = row.bytes(6),
                       .source = row.bytes(7),
                       .revision = row.integer(8),
                       .compiler = row.bytes(9),
                       .recipe = row.bytes(10),
                       .artifact = row.bytes(11),
                       .id = row.integer(0)},
                 row.integer(12));
}

Artifact read_artifact(const sqlite::Query& row) {
  return checked(Artifact{.key = row.bytes(0),
                          .program = row.bytes(1),
                          .compiler = row.bytes(2),
                          .target = row.bytes(3),
                          .family = row.bytes(4),
                          .plan = row.bytes(5),
                          .source = row.bytes(6),
                          .image = row.bytes(8)},
                 row.integer(7));
}

OpRecord read_op(const sqlite::Query& row) {
  return checked(OpRecord{.name = row.bytes(0),
                          .built_in = row.integer(1) != 0,
                          .source = row.bytes(2),
                          .declarations = row.bytes(3)},
                 row.integer(4));
}

}  // namespace kernary::tables
