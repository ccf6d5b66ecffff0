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

/// An entry is vouched for only as far as its artifacts are, since their source chose their keys.
std::string common_origin(const std::string& a, const std::string& b) {
  if (a == local_origin) return b;
  return b == local_origin || b == a ? a : "";
}

}  // namespace

bool Jit::is_cached(const Variant& variant) {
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

Jit::Request Jit::prepare(OpSlot& slot, std::shared_ptr<Finder> finder, Guard guard,
                          std::vector<Variant> variants) {
  std::optional<std::size_t> best;
  std::optional<std::size_t> cached;
  for (std::size_t i = 0; i < variants.size() && !cached; ++i) {
    if (is_cached(variants[i])) cached = i;
    if (!best && (cached || i + 1 == variants.size() || is_worth_compiling(variants[i]))) best = i;
  }
  return {&slot, std::move(finder), std::move(guard), std::move(variants), best.value(), cached};
}

Found Jit::serve_cached(Request request) {
  Found found = store(request, request.cached.value(), {});
  if (request.cached != request.best) start_upgrade(std::move(request));
  return found;
}

// Other calls that the same build would speed up take it when they are next looked up.
void Jit::start_upgrade(Request request) {
  const std::string key = build_key(request.variants[request.best]);
  OpSlot& slot = *request.slot;
  {
    const std::scoped_lock lock(mutex_);
    upgraded_.insert(&slot);
  }
  const auto upgrade = [this, queued = std::move(request)] {
    const ForkShield shield;
    store(queued, queued.best, {.is_upgrade = true});
    queued.slot->forget_launches();
  };
  background_->start_optional(key, upgrade, is_single_threaded_);
  if (background_->is_dormant())
    slot.forget_launches();  // So that a repeat is looked up, and seen.
}

void Jit::start_build(Request request) {
  const std::string key = build_key(request.variants[request.best]);
  background_->start(key, [this, queued = std::move(request)] {
    const ForkShield shield;
    build(queued);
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

Found Jit::store(const Request& request, std::size_t which, Builder::Purpose purpose) {
  const Variant& variant = request.variants[which];
  Entry entry = make_entry(request.finder->op(), request.guard, variant);
  entry.provisional = which != request.best;
  entry.origin = origin_of_plans(request.finder->op());

  purpose.call = entry.guard;
  const std::vector<Builder::Shared> built = builder_.build_all(variant.programs, purpose);
  std::vector<const Artifact*> artifacts;
  std::vector<const Code*> code;
  for (const Builder::Shared& artifact : built) {
    entry.add_artifact(*artifact);
    entry.origin = common_origin(entry.origin, artifact->origin);
    artifacts.push_back(artifact.get());
    code.push_back(&parts_.code.load(*artifact));
  }
  const auto weights = variant.weights ? parts_.weights.pack(*variant.weights) : nullptr;

  parts_.cache.insert(entry, artifacts);
  if (parts_.remote != nullptr && !built.empty()) {
    parts_.remote->upload(built, &entry);
    keep_on_remote(*parts_.remote, parts_.cache, entry);
  }
  auto candidate = std::make_shared<Candidate>(std::move(entry), request.guard, variant.recipe);
  candidate->set_loaded(std::move(code), weights);
  return {std::move(candidate), {}};
}

}  // namespace kernary
