#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "cache/base/hash.h"
#include "cache/store/records.h"

// What checksums and signatures cover of each record, in the order that each format fixes.

namespace kernary {

template <class T, class Record>
concept MaybeConst = std::same_as<std::remove_const_t<T>, Record>;

// Each calls `visit` with the columns, and returns its result.

auto visit_columns(MaybeConst<Entry> auto& e, std::int64_t format, auto visit) {
  const auto followed_by = [&](auto&... newer) {
    return visit(e.op, e.key.signature, e.key.mask, e.key.bucket, e.guard, e.target, e.source,
                 e.revision, e.compiler, e.recipe, e.artifact, newer...);
  };
  return format == 1 ? followed_by() : followed_by(e.key.layout, e.weights, e.rank, e.provisional);
}

auto visit_columns(MaybeConst<Artifact> auto& a, std::int64_t /*format*/, auto visit) {
  return visit(a.key, a.program, a.compiler, a.target, a.family, a.plan, a.source, a.image);
}

auto visit_columns(MaybeConst<OpRecord> auto& op, std::int64_t /*format*/, auto visit) {
  return visit(op.name, op.built_in, op.source, op.declarations);
}

auto visit_columns(MaybeConst<WeightsRecord> auto& w, std::int64_t /*format*/, auto visit) {
  return visit(w.key, w.digest, w.fast_checksum, w.bytes);
}

auto visit_columns(MaybeConst<ShardRecord> auto& shard, std::int64_t /*format*/, auto visit) {
  return visit(shard.number, shard.count, shard.build);
}

/// Keeps a signature of one kind of record from passing for that of another. The number is the
/// format in which the kind's columns last changed.
template <class Record>
std::string_view kind_of(std::int64_t format) {
  if (std::same_as<Record, Entry>) return format == 1 ? "kernary entry 1" : "kernary entry 2";
  if (std::same_as<Record, Artifact>) return "kernary artifact 1";
  if (std::same_as<Record, OpRecord>) return "kernary op 1";
  return std::same_as<Record, WeightsRecord> ? "kernary weights 2" : "kernary shard 2";
}

template <class Record>
void add_columns(Hasher& hasher, const Record& record, std::int64_t format) {
  visit_columns(record, format, [&](const auto&... columns) { (hasher.add(columns), ...); });
}

/// What a signature covers: the record's kind, then its columns.
template <class Record>
Hasher encoded(const Record& record, std::int64_t format = format_version) {
  Hasher hasher;
  add_columns(hasher.add(kind_of<Record>(format)), record, format);
  return hasher;
}

}  // namespace kernary
