#include "cache/dtypes.h"

#include <algorithm>
#include <ostream>
#include <vector>

#include "cache/support/text.h"

namespace kernary {
namespace {

struct Description {
  std::string_view name;
  std::string_view sized_name;
  std::size_t bytes;
  Kind kind;
};

constexpr std::array<Description, all_dtypes.size()> descriptions = {{
    {"bool", "bool", 1, Kind::boolean},
    {"u8", "uint8", 1, Kind::integer},
    {"i8", "int8", 1, Kind::integer},
    {"i16", "int16", 2, Kind::integer},
    {"i32", "int32", 4, Kind::integer},
    {"i64", "int64", 8, Kind::integer},
    {"f16", "float16", 2, Kind::floating},
    {"bf16", "bfloat16", 2, Kind::floating},
    {"f32", "float32", 4, Kind::floating},
    {"f64", "float64", 8, Kind::floating},
    {"c64", "complex64", 8, Kind::complex},
    {"c128", "complex128", 16, Kind::complex},
}};

const Description& describe(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  if (index >= descriptions.size()) fail("{} is not the value of a DType", index);
  return descriptions[index];
}

}  // namespace

std::size_t size_of(DType dtype) { return describe(dtype).bytes; }
Kind kind_of(DType dtype) { return describe(dtype).kind; }
std::string_view to_string(DType dtype) { return describe(dtype).name; }
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

std::string_view to_string(Kind kind) {
  static constexpr std::array names = {"bool", "int", "float", "complex"};
  return names.at(static_cast<std::size_t>(kind));
}

std::optional<DType> find_dtype(std::string_view name) {
  for (const DType dtype : all_dtypes) {
    if (name == describe(dtype).name) return dtype;
  }
  if (std::ranges::any_of(name, is_capital)) {
    std::string lower(name);
    std::ranges::transform(lower, lower.begin(), to_lower);
    return find_dtype(lower);
  }
  for (const std::string_view prefix : {"torch.", "np."}) {
    if (name.starts_with(prefix)) {
      name.remove_prefix(prefix.size());
      break;
    }
  }
  if (name == "half") return DType::f16;
  if (name == "double") return DType::f64;
  for (const DType dtype : all_dtypes) {
    if (name == describe(dtype).sized_name) return dtype;
  }
  return std::nullopt;
}

DType parse_dtype(std::string_view text) {
  if (const auto dtype = find_dtype(text)) return *dtype;
  std::vector<std::string_view> names;
  for (const Description& description : descriptions) {
    names.push_back(description.name);
    names.push_back(description.sized_name);
  }
  const std::string hint = suggestion(text, names);
  fail("unknown dtype '{}'{}", text,
       hint.empty() ? "; the dtypes are " + to_string(DTypeSet::all()) : hint);
}

DTypeSet DTypeSet::named(std::string_view name) {
  unsigned bits = 0;
  for (const DType dtype : all_dtypes) {
    if (name == to_string(kind_of(dtype))) bits |= 1U << static_cast<unsigned>(dtype);
  }
  return DTypeSet(bits != 0 ? bits : 1U << static_cast<unsigned>(parse_dtype(name)));
}

std::string to_string(DTypeSet set) {
  std::vector<std::string_view> names;
  for (const DType dtype : all_dtypes) {
    if (set.has(dtype)) names.push_back(to_string(dtype));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace kernary
