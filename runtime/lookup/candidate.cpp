#include "runtime/lookup/candidate.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "cache/base/environment.h"
#include "cache/base/hash.h"
#include "cache/base/immortal.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/codegen/program.h"

namespace kernary {
namespace {

/// A user's op may have a built-in's name, and nothing but its declaration tells them apart.
bool declares_a_built_in(Store& bundle, const std::string& name) {
  const auto declared = bundle.op(name);
  if (declared && !declared->damaged) return declared->built_in;
  fail("{} has lost its declaration of {}; build it again", bundle.name(), name);
}

std::optional<Difference> compare_sources(const Entry& entry, const OpDefinition& op,
                                          Store* bundle) {
  // A bundle is to outlive changes to a built-in that leave its results right.
  if (bundle != nullptr && op.is_built_in() &&
      (entry.source == op.source_digest() || declares_a_built_in(*bundle, entry.op))) {
    if (entry.revision >= op.revision()) return std::nullopt;
    return Difference{"", Field::source, fmt::format("revision {}", entry.revision),
                      fmt::format("revision {}", op.revision())};
  }
  if (entry.source == op.source_digest()) return std::nullopt;
  return Difference{"", Field::source, abbreviated(entry.source), abbreviated(op.source_digest())};
}

bool can_run(const Recipe& recipe, const std::optional<Target>& target) {
  const bool is_gpu = target && target->device_type() == DeviceType::cuda;
  return !recipe.outputs.empty() &&
         std::ranges::all_of(recipe.launches, [&](const Recipe::Launch& launch) {
           return std::holds_alternative<Recipe::Grid>(launch.geometry) == is_gpu;
         });
}

}  // namespace

Candidate::Candidate(Entry entry, Guard guard, std::optional<Target> target, Store* bundle)
    : entry_(std::move(entry)),
      guard_(std::move(guard)),
      looseness_(looseness(guard_)),
      target_(target),
      bundle_(bundle) {}

std::shared_ptr<Candidate> Candidate::read(Entry entry, const OpDefinition& op, Store* bundle) {
  if (entry.damaged) warn_of_damage(bundle);
  const std::optional<Target> target = Target::find(entry.target);
  if (entry.damaged || entry.op != op.name() || (!target && entry.target != meta_target)) {
    return nullptr;
  }
  std::optional<Difference> stale = compare_sources(entry, op, bundle);
  Guard guard{op.name(), {}, {}};
  try {
    guard = op.bind(parse_guard(entry.guard)).guard;
  } catch (const Error&) {
    // An entry from before the op's parameters changed is kept only to explain the miss.
    if (!stale) return nullptr;
  }
  auto candidate = std::make_shared<Candidate>(std::move(entry), std::move(guard), target, bundle);
  candidate->stale_source_ = std::move(stale);
  return candidate;
}

const Recipe* Candidate::recipe() {
  std::call_once(parsed_, [&] {
    try {
      recipe_ = parse_recipe(entry_.recipe);
      if (!can_run(*recipe_, target_)) recipe_.reset();
    } catch (const Error&) {
      recipe_.reset();
    }
  });
  return recipe_ ? &*recipe_ : nullptr;
}

bool Candidate::precedes(const Candidate& other) const {
  const auto order = [](const Candidate& each) {
    const bool is_ptx = each.target_ && each.target_->family() == Target::Family::ptx;
    return std::tuple(each.looseness_, std::string_view(each.entry_.guard), is_ptx,
                      each.target_ ? -each.target_->level() : 0,
                      std::string_view(each.entry_.artifact));
  };
  return order(*this) < order(other);
}

Candidates read_candidates(std::vector<Entry> entries, const OpDefinition& op, Store* bundle) {
  Candidates candidates;
  for (Entry& entry : entries) {
    if (auto candidate = Candidate::read(std::move(entry), op, bundle)) {
      candidates.push_back(std::move(candidate));
    }
  }
  std::ranges::sort(candidates, [](const auto& a, const auto& b) { return a->precedes(*b); });
  return candidates;
}

void warn_of_damage(const Store* bundle) {
  static std::mutex mutex;
  static Immortal<std::set<std::string>> warned;
  const std::string& name = bundle->name();
  const std::scoped_lock lock(mutex);
  if (warned.value.insert(name).second) {
    print_diagnostic(
        fmt::format("warning: {} is damaged; the calls that this affects will miss", name));
  }
}

}  // namespace kernary
