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
#include "runtime/lookup/entry_source.h"
#include "runtime/lookup/format_1_built_ins.h"

namespace kernary {
namespace {

/// A user's op may have a built-in's name, and nothing but its declaration tells them apart.
bool declares_a_built_in(Store& bundle, const std::string& name) {
  const auto declared = bundle.op(name);
  if (declared && !declared->damaged) return declared->built_in;
  fail(ErrorCode::damaged, "{} has lost its declaration of {}; build it again", bundle.name(),
       name);
}

/// `revision` is that of the overload which the entry's guard binds to.
std::optional<Difference> compare_sources(const Entry& entry, const OpDefinition& op,
                                          std::int64_t revision, Store* bundle) {
  const bool is_unchanged = entry.source == op.source_digest();
  // Such entries are to outlive changes to a built-in that leave its results right.
  if (op.is_built_in() &&
      (is_unchanged || (bundle != nullptr ? declares_a_built_in(*bundle, entry.op)
                                          : was_built_in_at_format_1(entry.source)))) {
    if (entry.revision >= revision) return std::nullopt;
    return Difference{"", Field::source, fmt::format("revision {}", entry.revision),
                      fmt::format("revision {}", revision)};
  }
  if (is_unchanged) return std::nullopt;
  return Difference{"", Field::source, abbreviated(entry.source), abbreviated(op.source_digest())};
}

bool can_run(const Recipe& recipe, const Entry& entry, const std::optional<Target>& target) {
  const bool is_gpu = target && target->device_type() == DeviceType::cuda;
  const std::size_t artifacts = entry.artifacts().size();
  return !recipe.outputs.empty() && recipe.weights == entry.weights &&
         std::ranges::all_of(recipe.launches, [&](const Recipe::Launch& launch) {
           return std::holds_alternative<Recipe::Grid>(launch.geometry) == is_gpu &&
                  launch.artifact < artifacts;
         });
}

}  // namespace

Candidate::Candidate(Entry entry, Guard guard, std::optional<Recipe> recipe)
    : entry_(std::move(entry)),
      guard_(std::move(guard)),
      looseness_(looseness(guard_)),
      target_(Target::find(entry_.target)),
      recipe_(std::move(recipe)) {}

std::shared_ptr<Candidate> Candidate::read(Entry entry, const OpDefinition& op,
                                           EntrySource* source) {
  Store* bundle = source != nullptr ? source->bundle() : nullptr;
  // The other sources give no damaged entry.
  if (entry.damaged && bundle != nullptr) warn_of_damage(bundle);
  if (entry.damaged || entry.op != op.name() ||
      (entry.target != meta_target && !Target::find(entry.target))) {
    return nullptr;
  }
  std::optional<Binding> binding;
  try {
    binding = op.bind(parse_guard(entry.guard));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): see below.
  }
  std::optional<Difference> stale = compare_sources(
      entry, op, binding ? op.overloads()[binding->overload].revision : op.revision(), bundle);
  // An entry from before the op's parameters changed is kept only to explain the miss.
  if (!binding && !stale) return nullptr;
  auto candidate = std::make_shared<Candidate>(
      std::move(entry), binding ? std::move(binding->guard) : Guard{op.name(), {}, {}});
  candidate->source_ = source;
  candidate->with_libraries_ = op.with_libraries();
  candidate->stale_source_ = std::move(stale);
  return candidate;
}

Store* Candidate::bundle() const { return source_ != nullptr ? source_->bundle() : nullptr; }

const Recipe* Candidate::recipe() {
  std::call_once(parsed_, [&] {
    if (recipe_) return;
    try {
      recipe_ = parse_recipe(entry_.recipe);
      if (!can_run(*recipe_, entry_, target_)) recipe_.reset();
    } catch (const Error&) {
      recipe_.reset();
    }
  });
  return recipe_ ? &*recipe_ : nullptr;
}

bool Candidate::precedes(const Candidate& other) const {
  const auto order = [](const Candidate& each) {
    return std::tuple(each.looseness_, std::string_view(each.entry_.guard),
                      each.target_ ? -each.target_->preference() : 0, ~each.entry_.rank,
                      each.bundle() == nullptr, -each.entry_.format,
                      std::string_view(each.entry_.artifact));
  };
  return order(*this) < order(other);
}

void Candidate::set_loaded(std::vector<const Code*> code,
                           const std::shared_ptr<const MappedWeights>& weights) {
  std::call_once(set_loaded_, [&] {
    loaded_.artifacts = std::move(code);
    if (weights) loaded_.weights = std::as_bytes(std::span(weights->bytes()));
    loaded_.weights_owner = weights;
    is_loaded_ = true;
  });
}

Candidates read_candidates(std::vector<Entry> entries, const OpDefinition& op,
                           EntrySource* source) {
  Candidates candidates;
  for (Entry& entry : entries) {
    if (auto candidate = Candidate::read(std::move(entry), op, source)) {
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
