#include "runtime/bundle/bundle_plan.h"

#include <algorithm>

#include "cache/base/environment.h"
#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/jit/variants.h"

namespace kernary {
namespace {

using Items = std::vector<const Manifest::Item*>;

class BundlePlanner {
 public:
  BundlePlanner(const Manifest& manifest, OpsByName& ops)
      : manifest_(manifest), ops_(ops), tuning_(read_tuning(manifest)) {
    for (const std::string& name : manifest.targets) {
      const Target target = Target::parse(name);
      if (std::ranges::count(targets_, target) == 0) targets_.push_back(target);
    }
    std::ranges::sort(targets_, {}, &Target::name);
    for (const std::string& field : manifest.ignore) ignored_.add(field);
  }

  /// The first guards to ask get the specialised kernels. So that the manifest's order has no
  /// effect, they ask in the order of their text.
  BundlePlan run(Problems& problems) && {
    for (const Manifest::Item& item : manifest_.calls) attempt({&item}, [&] { bind(item); });
    plan_.entries.reserve(guards_.size());
    for (; !guards_.empty(); guards_.erase(guards_.begin())) {
      const WantedGuard& wanted = guards_.begin()->second;
      attempt(wanted.items, [&] { add_entries(wanted); });
    }
    for (const auto& [item, error] : errors_) {
      const std::string_view cause = error.what();
      const bool quotes_call = cause.find(trim(item->text)) != std::string_view::npos;
      problems.add(location_of(manifest_, *item), error.code(),
                   quotes_call ? error.what() : fmt::format("{}\n  in {}", cause, item->text));
    }
    if (errors_.empty()) warn_of_unused_choices();
    return std::move(plan_);
  }

 private:
  struct WantedGuard {
    Binding binding;
    Items items;
  };

  /// Blames the items for whatever the step throws.
  template <class Step>
  void attempt(const Items& items, Step step) {
    throw_if_interrupted();
    try {
      step();
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      for (const Manifest::Item* item : items) errors_.emplace(item, error);
    }
  }

  void warn_of_unused_choices() const {
    for (const Target& target : targets_) {
      for (const std::string& call : tuning_.unused(target)) {
        print_diagnostic(
            fmt::format("warning: {} has a choice for {}, which the manifest does not build; run "
                        "`kernary tune` again, and delete that line",
                        tuning_.name(), call));
      }
    }
  }

  void bind(const Manifest::Item& item) {
    Guard given = parse_guard(item.text);
    ignored_.apply_to(given);
    const OpDefinition& op = ops_[given.op];
    Binding binding = op.bind(std::move(given));
    std::string text = to_string(binding.guard);
    const auto wanted = guards_.try_emplace(std::move(text), WantedGuard{std::move(binding), {}});
    wanted.first->second.items.push_back(&item);
  }

  void add_entries(const WantedGuard& wanted) {
    const Guard& guard = wanted.binding.guard;
    const OpDefinition& op = ops_[guard.op];
    const Plan plan = make_plan(op.overloads()[wanted.binding.overload], guard);
    for (const std::optional<Target>& target : targets_for(op, plan)) {
      const std::vector<Variant> variants = tuned_variants(op, guard, plan, target, tuning_);
      const Variant& variant = budget_.choose(variants);
      BundlePlan::PendingEntry pending{make_entry(op, guard, variant), {}, variant.weights};
      for (const Program& program : variant.programs) {
        pending.programs.push_back(program.digest);
        auto job = plan_.jobs.find(program.digest);
        if (job == plan_.jobs.end()) job = plan_.jobs.insert({program.digest, {program, {}}}).first;
        job->second.wanted_by.push_back(wanted.items.front());
      }
      plan_.entries.push_back(std::move(pending));
    }
  }

  [[nodiscard]] std::vector<std::optional<Target>> targets_for(const OpDefinition& op,
                                                               const Plan& plan) const {
    const DeviceType device = plan.device;
    if (device == DeviceType::meta) return {std::nullopt};
    std::vector<std::optional<Target>> targets;
    for (const Target target : targets_) {
      const Target own = target_for(op.with_libraries(), target);
      if (target.device_type() == device && std::ranges::count(targets, own) == 0)
        targets.emplace_back(own);
      const std::optional<Target> faster = target.with_bf16();
      if (faster && device == DeviceType::cpu && std::ranges::count(targets_, *faster) == 0 &&
          has_bf16_products(op, plan)) {
        targets.push_back(faster);
      }
    }
    if (!targets.empty()) return targets;
    const bool is_cuda = device == DeviceType::cuda;
    fail("this is a {} call, and none of the targets is for it; add one such as {}",
         is_cuda ? "CUDA" : "CPU", is_cuda ? "sm_90" : "x86-64-v3");
  }

  const Manifest& manifest_;
  OpsByName& ops_;
  Tuning tuning_;
  std::vector<Target> targets_;
  IgnoredFields ignored_;
  std::map<std::string, WantedGuard> guards_;      ///< By canonical text.
  std::map<const Manifest::Item*, Error> errors_;  ///< So in the manifest's order.
  SpecializationBudget budget_;
  BundlePlan plan_;
};

}  // namespace

BundlePlan plan_bundle(const Manifest& manifest, OpsByName& ops, Problems& problems) {
  return BundlePlanner(manifest, ops).run(problems);
}

}  // namespace kernary
