#include "runtime/lookup/coverage.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/dispatch/launch_plan.h"

namespace kernary {

Coverage::Coverage(std::span<const std::filesystem::path> bundles,
                   std::span<const std::filesystem::path> kernels)
    : bundles_(Store::open_bundles(bundles)), catalog_(kernels, bundles_) {
  std::set<std::string> names;
  for (const auto& bundle : bundles_) {
    for (std::string& name : bundle->targets()) names.insert(std::move(name));
  }
  for (const std::string& name : names) {
    if (const auto target = Target::find(name)) targets_[target->device_type()].push_back(name);
    if (name == meta_target) targets_[DeviceType::meta].push_back(name);
  }
}

bool Coverage::has_code(const Candidate& candidate) {
  Store& bundle = *candidate.bundle();
  return std::ranges::all_of(candidate.entry().artifacts(), [&](const std::string& key) {
    const auto [known, is_new] = artifact_is_sound_.try_emplace({&bundle, key});
    if (is_new) {
      const auto artifact = unless_damaged(bundle, [&] { return bundle.artifact(key); });
      known->second = artifact && !artifact->damaged;
    }
    return known->second;
  });
}

Coverage::Verdict Coverage::check(Guard given) {
  if (!finders_.contains(given.op) && !catalog_.has(given.op)) {
    return {to_string(given), {{"", {"", "", {{"", Field::op, "", given.op}}}}}};
  }
  auto known = finders_.find(given.op);
  if (known == finders_.end()) {
    known = finders_.try_emplace(given.op, catalog_.resolve(given.op), bundles_).first;
  }
  Finder& finder = known->second;
  Binding binding = finder.op().bind(std::move(given));
  const Declaration& overload = finder.op().overloads()[binding.overload];
  const Call call(std::move(binding.guard));
  const Lookup lookup(call, overload.schema);

  Verdict verdict{to_string(call.guard()), {}};
  std::vector<std::string> targets = targets_[device_type_of(call.guard())];
  if (targets.empty()) targets.emplace_back();
  for (const std::string& target : targets) {
    const OneTarget rules(target);
    if (const auto found =
            finder.find(lookup, rules, [&](Candidate& each) { return has_code(each); })) {
      outputs_of(*found->candidate->recipe(), found->symbols, call.guard());
      used_.insert(found->candidate->entry().guard);
    } else {
      verdict.gaps.push_back({target, finder.nearest(call, rules, Effort::thorough)});
    }
  }
  // A call that no entry could serve is an error, and not a gap.
  if (!verdict.gaps.empty()) make_plan(overload, call.guard());
  return verdict;
}

std::vector<std::string> Coverage::unused() const {
  std::set<std::string> guards;
  for (const auto& bundle : bundles_) {
    bundle->for_each_entry([&](const Entry& entry) {
      if (!entry.damaged && !used_.contains(entry.guard)) guards.insert(entry.guard);
    });
  }
  return {guards.begin(), guards.end()};
}

std::string describe(const Coverage::Verdict& verdict) {
  if (verdict.gaps.empty()) return verdict.call + " is covered";
  const std::string targets =
      join(verdict.gaps, ", ", [](const Coverage::Gap& gap) { return gap.target; });
  return fmt::format("{} is not covered{}{}{}", verdict.call, targets.empty() ? "" : " for ",
                     targets, describe(verdict.gaps.front().nearest));
}

}  // namespace kernary
