#pragma once

#include <string_view>

#include "cache/store/records.h"
#include "cache/store/sqlite.h"

/// The schema that caches and bundles share, and rows to and from it.
namespace kernary::tables {

/// "KRNY".
inline constexpr std::int64_t application_id = 0x4B52'4E59;
inline constexpr std::int64_t page_bytes = 4096;

void create_tables(sqlite::Database& database);
/// Separate, because a bundle is smaller and quicker to write with its indexes made last.
void create_indexes(sqlite::Database& database);
/// What only a cache has: to find an exact guard, and to decide what to evict.
void create_cache_tables(sqlite::Database& database);

void write(sqlite::Database& database, const Entry& entry);
void write(sqlite::Database& database, const Artifact& artifact);
void write(sqlite::Database& database, const OpRecord& op);
void write(sqlite::Database& database, const WeightsRecord& weights);
void write(sqlite::Database& database, const ShardRecord& shard);

// Each reads the current row of a `SELECT *`. A format only adds columns at the end.
Entry read_entry(const sqlite::Query& row, std::int64_t format);
Artifact read_artifact(const sqlite::Query& row);
OpRecord read_op(const sqlite::Query& row);
WeightsRecord read_weights(const sqlite::Query& row);
ShardRecord read_shard(const sqlite::Query& row);

}  // namespace kernary::tables
