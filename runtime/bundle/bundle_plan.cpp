#include "runtime/bundle/bundle_plan.h"

#include <algorithm>
#include <deque>
#include <set>
#include <unordered_set>

#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"

namespace kernary {
namespace {

class BundlePlanner {
 public:
  BundlePlanner(const Manifest& manifest, OpsByName& ops) : ops_(ops) {
    for (const std::string& name : manifest.targets) {
      const Target target = Target::parse(name);
      if (std::ranges::count(targets_, target) == 0) targets_.push_back(target);
    }
    for (const std::string& field : manifest.ignore) ignored_.add(field);
  }

  void add(const Manifest::Item& item) {
    Guard given = parse_guard(item.text);
    ignored_.apply_to(given);
    const OpDefinition& op = ops_[given.op];
    const Binding binding = op.bind(std::move(given));
    std::string guard = to_string(binding.guard);
    if (planned_.contains(guard)) return;
    const Plan plan = make_plan(op.overloads()[binding.overload], binding.guard);
    for (const std::optional<Target>& target : targets_for(plan.device)) {
      Choice choice{&item, {}};
      for (Variant& variant : make_variants(op, plan, target)) {
        choice.variants.push_back(pending(op, binding.guard, std::move(variant)));
      }
      choices_.push_back(std::move(choice));
    }
    planned_.insert(std::move(guard));
  }

  BundlePlan finish() && {
    BundlePlan plan;
    plan.entries.reserve(choices_.size());
    for (; !choices_.empty(); choices_.pop_front()) {
      auto& [item, variants] = choices_.front();
      // The last variant has no size built in, so it is always worth compiling.
      const auto best = std::find_if(variants.begin(), variants.end() - 1, [&](const auto& each) {
        return std::ranges::all_of(each.programs,
                                   [&](const auto& digest) { return is_worth_compiling(digest); });
      });
      for (const std::string& digest : plan.entries.emplace_back(std::move(*best)).programs) {
        auto job = plan.jobs.find(digest);
        if (job == plan.jobs.end())
          job = plan.jobs.insert({digest, {programs_.at(digest), {}}}).first;
        job->second.wanted_by.push_back(item);
      }
    }
    return plan;
  }

 private:
  /// The ways to serve one guard on one target, fastest first.
  struct Choice {
    const Manifest::Item* item;
    std::vector<BundlePlan::PendingEntry> variants;
  };

  [[nodiscard]] std::vector<std::optional<Target>> targets_for(DeviceType device) const {
    if (device == DeviceType::meta) return {std::nullopt};
    std::vector<std::optional<Target>> targets;
    for (const Target target : targets_) {
      if (target.device_type() == device) targets.emplace_back(target);
    }
    if (!targets.empty()) return targets;
    const bool is_cuda = device == DeviceType::cuda;
    fail("this is a {} call, and none of the targets is for it; add one such as {}",
         is_cuda ? "CUDA" : "CPU", is_cuda ? "sm_90" : "x86-64-v3");
  }

  BundlePlan::PendingEntry pending(const OpDefinition& op, const Guard& guard, Variant variant) {
    BundlePlan::PendingEntry result{make_entry(op, guard, variant.recipe), {}, variant.weights};
    for (Program& program : variant.programs) {
      const std::string& digest = result.programs.emplace_back(program.digest);
      if (!program.family.empty()) families_[program.family].insert(digest);
      programs_.try_emplace(digest, std::move(program));
    }
    return result;
  }

  /// The JIT's rule, with all the sizes known in advance: so the order of the calls has no effect.
  [[nodiscard]] bool is_worth_compiling(const std::string& digest) const {
    const std::string& family = programs_.at(digest).family;
    return family.empty() || families_.at(family).size() <= most_specializations;
  }

  OpsByName& ops_;
  std::vector<Target> targets_;
  IgnoredFields ignored_;
  std::unordered_set<std::string> planned_;
  std::deque<Choice> choices_;
  std::map<std::string, Program> programs_;                ///< By digest.
  std::map<std::string, std::set<std::string>> families_;  ///< The specialised programs of each.
};

}  // namespace

BundlePlan plan_bundle(const Manifest& manifest, OpsByName& ops, Problems& problems) {
  BundlePlanner planner(manifest, ops);
  for (const Manifest::Item& item : manifest.calls) {
    throw_if_interrupted();
    try {
      planner.add(item);
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      const std::string_view cause = error.what();
      const bool quotes_call = cause.find(trim(item.text)) != std::string_view::npos;
      problems.add(location_of(manifest, item), error.code(),
                   quotes_call ? std::string(cause) : fmt::format("{}\n  in {}", cause, item.text));
    }
  }
  return std::move(planner).finish();
}

}  // namespace kernary
