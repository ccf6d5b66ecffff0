#include "cache/types/dtypes.h"

#include <algorithm>
#include <ostream>
#include <vector>

#include "cache/base/text.h"

namespace kernary {
namespace {

/// So that the table's rows can stand in any order.
constexpr auto rows_by_value = [] {
  std::array<const DTypeInfo*, dtype_table.size()> rows{};
  for (const DTypeInfo& row : dtype_table) rows.at(static_cast<std::size_t>(row.dtype)) = &row;
  return rows;
}();

template <class Predicate>
DTypeSet dtypes_where(Predicate holds) {
  DTypeSet set;
  for (const DTypeInfo& row : dtype_table) {
    if (holds(row)) set |= DTypeSet(row.dtype);
  }
  return set;
}

}  // namespace

const DTypeInfo& info(DType dtype) {
  const auto value = static_cast<std::size_t>(dtype);
  if (value >= rows_by_value.size()) fail("{} is not the value of a DType", value);
  return *rows_by_value[value];
}

std::size_t size_of(DType dtype) { return info(dtype).bytes; }
Kind kind_of(DType dtype) { return info(dtype).kind; }
std::string_view to_string(DType dtype) { return info(dtype).name; }
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

std::string_view to_string(Kind kind) {
  static constexpr std::array names = {"bool", "int", "float", "complex"};
  return names.at(static_cast<std::size_t>(kind));
}

std::optional<DType> find_dtype(std::string_view name) {
  for (const DTypeInfo& row : dtype_table) {
    if (name == row.name) return row.dtype;
  }
  if (std::ranges::any_of(name, is_capital)) {
    std::string lower(name);
    std::ranges::transform(lower, lower.begin(), to_lower);
    return find_dtype(lower);
  }
  for (const std::string_view prefix : {"torch.", "np.", "ml_dtypes."}) {
    if (name.starts_with(prefix)) {
      name.remove_prefix(prefix.size());
      break;
    }
  }
  if (name == "half") return DType::f16;
  if (name == "double") return DType::f64;
  for (const DTypeInfo& row : dtype_table) {
    if (name == row.library_name) return row.dtype;
  }
  return std::nullopt;
}

DType parse_dtype(std::string_view text) {
  if (const auto dtype = find_dtype(text)) return *dtype;
  std::vector<std::string_view> names;
  for (const DTypeInfo& row : dtype_table) names.insert(names.end(), {row.name, row.library_name});
  const std::string hint = suggestion(text, names);
  fail("unknown dtype '{}'{}", text,
       hint.empty() ? "; the dtypes are " + to_string(DTypeSet::named("any")) : hint);
}

DTypeSet DTypeSet::arithmetic() {
  return dtypes_where([](const DTypeInfo& row) { return row.has_arithmetic; });
}

DTypeSet DTypeSet::named(std::string_view name) {
  const DTypeSet group = dtypes_where([&](const DTypeInfo& row) {
    return name == "any" || (row.has_arithmetic && name == to_string(row.kind));
  });
  return group.bits_ != 0 ? group : DTypeSet(parse_dtype(name));
}

std::string to_string(DTypeSet set) {
  std::vector<std::string_view> names;
  for (const DTypeInfo& row : dtype_table) {
    if (set.has(row.dtype)) names.push_back(row.name);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace kernary
