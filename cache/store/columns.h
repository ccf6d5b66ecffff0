#pragma once

#include <concepts>
#include <tuple>
#include <type_traits>

#include "cache/base/hash.h"
#include "cache/store/records.h"

// What checksums and signatures cover of each record, in the order that the format fixes.

namespace kernary {

template <class T, class Record>
concept MaybeConst = std::same_as<std::remove_const_t<T>, Record>;

auto columns_of(MaybeConst<Entry> auto& e) {
  return std::tie(e.op, e.key.signature, e.key.mask, e.key.bucket, e.guard, e.target, e.source,
                  e.revision, e.compiler, e.recipe, e.artifact);
}

auto columns_of(MaybeConst<Artifact> auto& a) {
  return std::tie(a.key, a.program, a.compiler, a.target, a.family, a.plan, a.source, a.image);
}

auto columns_of(MaybeConst<OpRecord> auto& op) {
  return std::tie(op.name, op.built_in, op.source, op.declarations);
}

// These keep a signature of one kind of record from passing for that of another.
inline std::string_view kind_of(const Entry& /*entry*/) { return "kernary entry 1"; }
inline std::string_view kind_of(const Artifact& /*artifact*/) { return "kernary artifact 1"; }
inline std::string_view kind_of(const OpRecord& /*op*/) { return "kernary op 1"; }

template <class Record>
void add_columns(Hasher& hasher, const Record& record) {
  std::apply([&](const auto&... columns) { (hasher.add(columns), ...); }, columns_of(record));
}

/// What a signature covers: the record's kind, then its columns.
template <class Record>
Hasher encoded(const Record& record) {
  Hasher hasher;
  add_columns(hasher.add(kind_of(record)), record);
  return hasher;
}

}  // namespace kernary
