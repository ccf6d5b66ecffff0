#include "runtime/jit/jit.h"

#include <algorithm>

#include "cache/base/hash.h"
#include "runtime/lookup/cache_source.h"

namespace kernary {
namespace {

/// The same for two variants just if one build serves both.
std::string build_key(const Variant& variant) {
  Hasher hasher;
  for (const Program& program : variant.programs) hasher.add(program.digest);
  return hasher.add(variant.recipe.weights).digest();
}

}  // namespace

bool Jit::is_at_hand(const Variant& variant) {
  // Counted, not stopped at the first that is missing, because `build_all` relies on the asking.
  const auto missing = std::ranges::count_if(
      variant.programs, [&](const Program& program) { return !builder_.find_cached(program); });
  return missing == 0 && (!variant.weights || parts_.weights.find(variant.weights->key()));
}

bool Jit::is_worth_compiling(const Variant& variant) {
  const std::scoped_lock lock(mutex_);
  for (const Program& program : variant.programs) {
    if (!builder_.can_compile(program)) return false;
    if (program.family.empty()) continue;
    for (const std::string& stored : parts_.cache.programs_in(program.family)) {
      budget_.note(program.family, stored);
    }
  }
  // Counted from the moment of choosing, because its compile may be queued behind many others.
  return budget_.admit(variant);
}

Jit::Order Jit::prepare(OpSlot& slot, std::shared_ptr<Finder> finder, Guard guard,
                        std::vector<Variant> variants) {
  std::optional<std::size_t> best;
  std::optional<std::size_t> at_hand;
  for (std::size_t i = 0; i < variants.size() && !at_hand; ++i) {
    if (is_at_hand(variants[i])) at_hand = i;
    if (!best && (at_hand || i + 1 == variants.size() || is_worth_compiling(variants[i]))) best = i;
  }
  return {&slot, std::move(finder), std::move(guard), std::move(variants), best.value(), at_hand};
}

Found Jit::serve_at_hand(Order order) {
  Found found = store(order, order.at_hand.value(), {});
  if (order.at_hand != order.best) start_upgrade(std::move(order));
  return found;
}

// Other calls that the same build would speed up take it when they are next looked up.
void Jit::start_upgrade(Order order) {
  const std::string key = build_key(order.variants[order.best]);
  background_->start_optional(key, [this, ordered = std::move(order)] {
    const ForkShield shield;
    store(ordered, ordered.best, {.is_upgrade = true});
    ordered.slot->forget_launches();
  });
}

void Jit::start_build(Order order) {
  const std::string key = build_key(order.variants[order.best]);
  background_->start(key, [this, ordered = std::move(order)] {
    const ForkShield shield;
    build(ordered);
  });
}

void Jit::wait() {
  background_->wait();
  awaited_upgrades_ = builder_.upgrades();
}

/// A plan is only as good as the declaration that it came from.
std::string Jit::origin_of_plans(const OpDefinition& op) const {
  if (op.sources()) return std::string(local_origin);
  for (const auto& bundle : parts_.bundles) {
    const auto declared = unless_damaged(*bundle, [&] { return bundle->op(op.name()); });
    if (declared && declared->source == op.source_digest()) return bundle->origin().value_or("");
  }
  return "";
}

Found Jit::store(const Order& order, std::size_t which, Builder::Purpose purpose) {
  const Variant& variant = order.variants[which];
  Entry entry = make_entry(order.finder->op(), order.guard, variant);
  entry.provisional = which != order.best;
  entry.origin = origin_of_plans(order.finder->op());

  purpose.call = entry.guard;
  const std::vector<Builder::Shared> built = builder_.build_all(variant.programs, purpose);
  std::vector<const Artifact*> artifacts;
  std::vector<const Code*> code;
  for (const Builder::Shared& artifact : built) {
    entry.add_artifact(*artifact);
    artifacts.push_back(artifact.get());
    code.push_back(&parts_.code.load(*artifact));
  }
  const auto weights = variant.weights ? parts_.weights.pack(*variant.weights) : nullptr;

  parts_.cache.insert(entry, artifacts);
  if (parts_.remote != nullptr && !built.empty()) {
    parts_.remote->upload(built, &entry);
    keep_on_remote(*parts_.remote, parts_.cache, entry);
  }
  auto candidate = std::make_shared<Candidate>(std::move(entry), order.guard, variant.recipe);
  candidate->set_loaded(std::move(code), weights);
  return {std::move(candidate), {}};
}

}  // namespace kernary
