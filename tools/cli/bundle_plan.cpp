#include "tools/cli/bundle_plan.h"

#include <deque>
#include <set>
#include <unordered_set>

#include "cache/base/text.h"
#include "cache/guard/notation.h"

namespace kernary::cli {
namespace {

std::vector<std::optional<Target>> targets_for(const Plan& plan, const Manifest& manifest) {
  if (plan.device == DeviceType::meta) return {std::nullopt};
  std::vector<std::optional<Target>> targets;
  for (const Target target : manifest.targets) {
    if (target.device_type() == plan.device) targets.emplace_back(target);
  }
  if (targets.empty()) {
    const bool is_cuda = plan.device == DeviceType::cuda;
    fail("this is a {} call, and none of the targets is for it; add one such as {}",
         is_cuda ? "CUDA" : "CPU", is_cuda ? "sm_90" : "x86-64-v3");
  }
  return targets;
}

class BundlePlanner {
 public:
  BundlePlanner(const Manifest& manifest, OpsByName& ops) : manifest_(manifest), ops_(ops) {}

  void add(const Manifest::Item& item) {
    Guard given = parse_guard(item.text);
    manifest_.ignored.apply_to(given);
    const OpDefinition& op = ops_[given.op];
    const Binding binding = op.bind(std::move(given));
    const Declaration& overload = op.overloads()[binding.overload];
    const Plan plan = make_plan(overload, binding.guard);
    const auto targets = targets_for(plan, manifest_);
    if (!planned_.insert(to_string(binding.guard)).second) return;
    for (const std::optional<Target>& target : targets) {
      std::vector<Variant> variants = make_variants(op, plan, target);
      Choice choice{&item, pending(op, binding.guard, std::move(variants.back())), {}};
      if (variants.size() > 1) {
        choice.specialized = pending(op, binding.guard, std::move(variants.front()));
        families_[choice.general.program].insert(choice.specialized->program);
      }
      choices_.push_back(std::move(choice));
    }
  }

  BundlePlan finish() && {
    BundlePlan plan;
    plan.entries.reserve(choices_.size());
    for (; !choices_.empty(); choices_.pop_front()) {
      auto& [item, general, specialized] = choices_.front();
      const bool pays = specialized && families_[general.program].size() <= most_specializations;
      const std::string& digest =
          plan.entries.emplace_back(std::move(pays ? *specialized : general)).program;
      if (digest.empty()) continue;
      if (!plan.jobs.contains(digest))
        plan.jobs.emplace(digest, BundlePlan::Job{programs_.at(digest), {}});
      plan.jobs.at(digest).wanted_by.push_back(item);
    }
    return plan;
  }

 private:
  struct Choice {
    const Manifest::Item* item;
    BundlePlan::PendingEntry general;
    std::optional<BundlePlan::PendingEntry> specialized;
  };

  BundlePlan::PendingEntry pending(const OpDefinition& op, const Guard& guard, Variant variant) {
    const std::string digest = variant.programs.empty() ? "" : variant.programs.front().digest;
    if (!digest.empty()) programs_.try_emplace(digest, std::move(variant.programs.front()));
    return {make_entry(op, guard, variant.recipe), digest};
  }

  const Manifest& manifest_;
  OpsByName& ops_;
  std::unordered_set<std::string> planned_;
  std::deque<Choice> choices_;
  std::map<std::string, Program> programs_;
  std::map<std::string, std::set<std::string>> families_;
};

}  // namespace

BundlePlan plan_bundle(const Manifest& manifest, OpsByName& ops, Problems& problems) {
  BundlePlanner planner(manifest, ops);
  for (const Manifest::Item& item : manifest.calls) {
    try {
      planner.add(item);
    } catch (const Error& error) {
      const std::string_view cause = error.what();
      const bool quotes_call = cause.find(trim(item.text)) != std::string_view::npos;
      problems.add(manifest.place(item),
                   quotes_call ? std::string(cause) : fmt::format("{}\n  in {}", cause, item.text));
    }
  }
  return std::move(planner).finish();
}

}  // namespace kernary::cli
