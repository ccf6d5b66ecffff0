#include "runtime/lookup/nearby_entries.h"

#include <algorithm>
#include <iterator>
#include <limits>

#include "cache/guard/notation.h"

namespace kernary {

ShapeRanges::ShapeRanges(const Guard& guard) {
  const auto range_of = [&](const Product& product) -> Range {
    if (product.is_number()) return {product.factor(), product.factor()};
    const bool is_one_symbol = product.factor() == 1 && product.symbols().size() == 1;
    const Constraint* bounds = is_one_symbol ? guard.constraint_on(product.symbols()[0]) : nullptr;
    return bounds != nullptr ? Range{bounds->min, bounds->max} : Range{};
  };
  for_each_tensor(guard, [&](const std::string&, const TensorPattern& tensor) {
    std::ranges::transform(tensor.sizes, std::back_inserter(sizes_), range_of);
    std::ranges::transform(tensor.strides, std::back_inserter(strides_), range_of);
  });
  for (const NamedValue& argument : guard.arguments) add_integers(argument.value);
}

void ShapeRanges::add_integers(const Value& value) {
  if (const auto* items = value.as<List>()) {
    for (const Value& item : *items) add_integers(item);
  }
  if (const auto* number = value.as<Number>(); number != nullptr && number->kind == Kind::integer) {
    integers_.push_back(number->bits ? Range{*number->bits, *number->bits} : Range{});
  }
}

ShapeRanges::Distance ShapeRanges::distance_to(const ShapeRanges& call) const {
  const auto total = [](const std::vector<Range>& taken, const std::vector<Range>& given) {
    if (taken.size() != given.size()) return std::numeric_limits<double>::infinity();
    double sum = 0;
    for (std::size_t i = 0; i < taken.size(); ++i) {
      const auto value = static_cast<double>(given[i].min);
      sum += std::max({static_cast<double>(taken[i].min) - value,
                       value - static_cast<double>(taken[i].max), 0.0});
    }
    return sum;
  };
  return {total(sizes_, call.sizes_), total(strides_, call.strides_),
          total(integers_, call.integers_)};
}

std::vector<Entry> NearbyEntries::find(Store& store, const Call& call, Effort effort) {
  const std::string& op = call.guard().op;
  const GuardKey key = key_of(call.guard());
  std::vector<Entry> entries;
  const auto add = [&](std::vector<Entry> more) {
    std::ranges::move(more, std::back_inserter(entries));
  };
  // Those with the call's own sizes, whatever their dtypes, devices and other arguments.
  add(store.entries_sized(op, key.bucket, effort == Effort::glance ? 8 : 256));
  if (effort == Effort::glance) {
    add(store.entries_like(key.signature, 2));
    if (entries.empty()) add(store.entries_of(op, 2));
    return entries;
  }
  read_new_rows(store, op);
  const std::vector<std::int64_t> ids = nearest_rows(call);
  std::vector<Entry> nearest = store.entries_numbered(ids);
  if (nearest.size() < ids.size()) {  // A cache has evicted some.
    *this = {};
    read_new_rows(store, op);
    nearest = store.entries_numbered(nearest_rows(call));
  }
  add(std::move(nearest));
  return entries;
}

void NearbyEntries::read_new_rows(Store& store, const std::string& op) {
  store.for_each_guard(op, last_id_,
                       [&](std::int64_t id, std::int64_t signature, const std::string& text) {
                         last_id_ = std::max(last_id_, id);
                         Guard guard;
                         try {
                           guard = parse_guard(text);
                         } catch (const Error&) {
                           return;  // It is damaged, or from a later release.
                         }
                         rows_by_signature_[signature].push_back({id, ShapeRanges(guard)});
                       });
}

std::vector<std::int64_t> NearbyEntries::nearest_rows(const Call& call) const {
  const ShapeRanges shape(call.guard());
  const std::int64_t own_signature = signature_of(call.guard());
  std::vector<std::int64_t> ids;
  for (const auto& [signature, rows] : rows_by_signature_) {
    std::vector<std::pair<ShapeRanges::Distance, std::int64_t>> ranked;
    ranked.reserve(rows.size());
    for (const Row& row : rows) ranked.emplace_back(row.shape.distance_to(shape), row.id);
    // One shape may have several entries, which differ in their targets or other arguments.
    const auto kept = ranked.begin() + std::min<std::ptrdiff_t>(
                                           std::ssize(ranked), signature == own_signature ? 32 : 4);
    std::partial_sort(ranked.begin(), kept, ranked.end());
    for (auto each = ranked.begin(); each != kept; ++each) ids.push_back(each->second);
  }
  return ids;
}

}  // namespace kernary
