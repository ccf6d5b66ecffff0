#include "runtime/builder.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "cache/hash.h"
#include "cache/immortal.h"
#include "cache/interruption.h"
#include "cache/text.h"
#include "runtime/bundle_index.h"

namespace kernary {
namespace {

/// A third value shows that a size is not a constant of the program.
constexpr std::size_t most_specializations = 2;

struct SharedHistory {
  std::mutex mutex;
  CompileHistory history;
};

SharedHistory& shared_history() {
  static Immortal<SharedHistory> shared;
  return shared.value;
}

/// With no compiler installed, any compiler's work will do.
std::optional<Artifact> fetch(Store& store, const Program& program, Compiler& compiler) {
  const std::vector<std::string> keys = compiler.identity()
                                            ? std::vector{compiler.artifact_key(program)}
                                            : store.artifacts_of(program.digest);
  for (const std::string& key : keys) {
    auto artifact = store.artifact(key);
    if (artifact && !artifact->damaged && artifact->program == program.digest) return artifact;
  }
  return std::nullopt;
}

}  // namespace

CompileHistory compile_history() {
  const std::scoped_lock lock(shared_history().mutex);
  return shared_history().history;
}

std::optional<Artifact> Builder::stored(const Program& program) {
  Compiler& compiler = driver_.compiler_for(program.target.device_type());
  std::optional<Artifact> artifact;
  cache_.read([&](Store& store) { artifact = fetch(store, program, compiler); });
  for (const auto& bundle : bundles_) {
    if (!artifact)
      artifact = unless_damaged(*bundle, [&] { return fetch(*bundle, program, compiler); });
  }
  return artifact;
}

std::shared_ptr<const Artifact> Builder::at_hand(const Program& program) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = slots_.find(program.digest); found != slots_.end()) {
      const auto& future = found->second;
      const bool is_built = future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      return is_built ? future.get() : nullptr;
    }
  }
  std::optional<Artifact> artifact = stored(program);
  if (!artifact) return nullptr;
  auto shared = std::make_shared<const Artifact>(std::move(*artifact));
  std::promise<std::shared_ptr<const Artifact>> promise;
  promise.set_value(shared);
  const std::scoped_lock lock(mutex_);
  slots_.try_emplace(program.digest, promise.get_future());
  return shared;
}

std::shared_ptr<const Artifact> Builder::build(const Program& program, std::string_view purpose) {
  if (auto artifact = at_hand(program)) return artifact;
  std::promise<std::shared_ptr<const Artifact>> promise;
  std::unique_lock lock(mutex_);
  const auto [slot, is_ours] = slots_.try_emplace(program.digest, promise.get_future());
  const auto future = slot->second;
  lock.unlock();
  if (is_ours) {
    try {
      promise.set_value(std::make_shared<const Artifact>(compile(program, purpose)));
    } catch (...) {
      lock.lock();
      slots_.erase(slot);
      lock.unlock();
      promise.set_exception(std::current_exception());
    }
  }
  while (future.wait_for(interruption_delay) != std::future_status::ready) throw_if_interrupted();
  return future.get();
}

Artifact Builder::compile(const Program& program, std::string_view purpose) {
  {
    const std::scoped_lock lock(shared_history().mutex);
    ++shared_history().history.count;
    shared_history().history.last_purpose = purpose;
  }
  const auto start = std::chrono::steady_clock::now();
  Artifact artifact = driver_.compiler_for(program.target.device_type()).compile(program);
  ++compiles_;
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
  cache_.write([&](Store& store) { store.insert(artifact); });
  if (log_) {
    log_(fmt::format("compiled {} for {} in {:.0f} ms: {}", abbreviated(artifact.key),
                     artifact.target, took.count(), purpose));
  }
  return artifact;
}

bool Builder::is_worth_compiling(const Program& specialized) {
  if (!specialized.sources || !driver_.compiler_for(specialized.target.device_type()).identity()) {
    return false;
  }
  std::vector<std::string> stored;
  cache_.read([&](Store& store) { stored = store.programs_in(specialized.family); });
  // Counted from the moment of choosing, because its compile may be queued behind many others.
  const std::scoped_lock lock(mutex_);
  std::set<std::string>& family = families_[specialized.family];
  family.insert(stored.begin(), stored.end());
  if (family.size() < most_specializations) family.insert(specialized.digest);
  return family.contains(specialized.digest);
}

Variant Builder::choose(Variants variants) {
  if (variants.specialized && variants.specialized->program) {
    const Program& program = *variants.specialized->program;
    if (at_hand(program) || is_worth_compiling(program)) return std::move(*variants.specialized);
  }
  return std::move(variants.general);
}

}  // namespace kernary
