#include "runtime/lookup/finder.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "cache/base/text.h"
#include "runtime/lookup/nearby_entries.h"

namespace kernary {
namespace {

/// How many things are wrong, where a field counts once however many arguments it differs in.
int weight(const std::vector<Difference>& differences) {
  std::set<Field> fields;
  for (const Difference& difference : differences) {
    fields.insert(difference.field == Field::constraint ? Field::sizes : difference.field);
  }
  // These follow from the others.
  if (fields.contains(Field::sizes)) fields.erase(Field::strides);
  if (fields.contains(Field::device)) fields.erase(Field::keys);
  int total = 0;
  for (const Field field : fields) {
    // A guard that matches is the nearest, whatever is wrong with the code behind it.
    total += field >= Field::target ? 1 : field == Field::rank ? 12 : 4;
  }
  return total;
}

/// The least is the nearest.
auto remoteness(const Candidate& candidate, const std::vector<Difference>& differences,
                const ShapeRanges& call) {
  // Another size is a smaller step than another dtype or device.
  const bool is_of_another_type = std::ranges::any_of(differences, [](const Difference& each) {
    return each.field == Field::dtype || each.field == Field::device;
  });
  // Of several targets that this machine lacks, the lowest of its own architecture is the nearest.
  const auto& target = candidate.target();
  const bool is_foreign = target && target->device_type() == DeviceType::cpu &&
                          target->family() != Target::native().family();
  return std::tuple(weight(differences), is_of_another_type,
                    ShapeRanges(candidate.guard()).distance_to(call), differences.size(),
                    is_foreign, target ? target->preference() : 0);
}

std::vector<Difference> all_differences(const Candidate& candidate, const Call& call,
                                        const EntryRules& rules) {
  std::vector<Difference> found;
  if (!candidate.guard().arguments.empty()) found = differences(candidate.guard(), call);
  if (const auto& stale = candidate.stale_source()) found.push_back(*stale);
  if (device_type_of(candidate.guard()) == device_type_of(call.guard())) {
    std::ranges::move(rules.mismatches(candidate, call), std::back_inserter(found));
  }
  if (found.empty()) {
    found.push_back({"", Field::compiler, "a damaged or newer recipe or artifact", "this release"});
  }
  return found;
}

}  // namespace

Finder::Finder(OpDefinition op, std::span<const std::unique_ptr<Store>> bundles)
    : op_(std::move(op)) {
  for (const auto& bundle : bundles) {
    auto source = std::make_unique<BundleSource>(*bundle, op_);
    bundle_sources_.push_back(source.get());
    add_source(std::move(source));
  }
}

std::optional<Found> Finder::find(const Lookup& lookup, const EntryRules& rules,
                                  const Usable& load) {
  Candidates unloadable;
  const auto is_usable = [&](Candidate& candidate) {
    // A source may read an entry afresh for each search.
    const auto is_the_same = [&](const auto& other) {
      return other->source() == candidate.source() && other->entry().id == candidate.entry().id &&
             other->entry().artifact == candidate.entry().artifact;
    };
    return !candidate.lacks_code && std::ranges::none_of(unloadable, is_the_same) &&
           serves(candidate, lookup.call(), rules);
  };
  while (true) {
    std::optional<Found> best;
    for (const auto& source : sources_) source->search(lookup, std::cref(is_usable), best);
    if (!best || load(*best->candidate)) return best;
    unloadable.push_back(std::move(best->candidate));
  }
}

Nearest Finder::nearest(const Call& call, const EntryRules& rules, Effort effort) {
  const ShapeRanges shape(call.guard());
  Nearest best{"", "", {{"", Field::op, "", op_.name()}}};
  std::optional<decltype(remoteness(std::declval<Candidate>(), {}, shape))> least;
  for (const auto& source : sources_) {
    for (const auto& candidate : source->near(call, effort)) {
      std::vector<Difference> found = all_differences(*candidate, call, rules);
      const auto score = remoteness(*candidate, found, shape);
      if (least && score >= *least) continue;
      least = score;
      best = {candidate->entry().guard, source->name(), std::move(found)};
    }
  }
  return best;
}

std::string describe(const Nearest& nearest) {
  std::string text;
  if (!nearest.guard.empty())
    text = fmt::format("\n  nearest: {}    ({})", nearest.guard, nearest.origin);
  std::vector<std::string_view> ignorable;
  for (const Difference& difference : nearest.differences) {
    text += "\n  " + to_string(difference);
    const std::string_view field = to_string(difference.field);
    const bool already_ignored = difference.expected.starts_with('*');
    if ((difference.field == Field::keys || difference.field == Field::requires_grad) &&
        !already_ignored && std::ranges::count(ignorable, field) == 0) {
      ignorable.push_back(field);
    }
  }
  const bool devices_differ =
      std::ranges::count(nearest.differences, Field::device, &Difference::field) != 0;
  if (!ignorable.empty() && !devices_differ) {
    text += fmt::format("\n  To accept any, put \"ignore\": [\"{}\"] in the manifest.",
                        fmt::join(ignorable, "\", \""));
  }
  return text;
}

}  // namespace kernary
