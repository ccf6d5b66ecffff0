#include "runtime/jit/builder.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "cache/base/hash.h"
#include "cache/base/immortal.h"
#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "runtime/lookup/candidate.h"

namespace kernary {
namespace {

struct SharedHistory {
  std::mutex mutex;
  CompileHistory history;
};

SharedHistory& shared_history() {
  static Immortal<SharedHistory> shared;
  return shared.value;
}

/// With no compiler installed, any compiler's work will do.
template <class Source>
std::optional<Artifact> fetch(Source& source, const Program& program, Compiler& compiler) {
  const std::vector<std::string> keys = compiler.identity()
                                            ? std::vector{compiler.artifact_key(program)}
                                            : source.artifacts_of(program.digest);
  for (const std::string& key : keys) {
    auto artifact = source.artifact(key);
    if (artifact && !artifact->damaged && artifact->program == program.digest) return artifact;
  }
  return std::nullopt;
}

}  // namespace

CompileHistory compile_history() {
  const ForkShield shield;
  const std::scoped_lock lock(shared_history().mutex);
  return shared_history().history;
}

std::optional<Artifact> Builder::stored(const Program& program) {
  Compiler& compiler = driver_.compiler_for(program.target.device_type());
  std::optional<Artifact> artifact = fetch(cache_, program, compiler);
  if (artifact) cache_.note_use(*artifact);
  for (const auto& bundle : bundles_) {
    if (!artifact)
      artifact = unless_damaged(*bundle, [&] { return fetch(*bundle, program, compiler); });
  }
  return artifact;
}

Builder::Shared Builder::keep(Artifact artifact) {
  auto shared = std::make_shared<const Artifact>(std::move(artifact));
  const std::scoped_lock lock(mutex_);
  return built_.try_emplace(shared->program, shared).first->second;
}

Builder::Shared Builder::find_cached(const Program& program) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = built_.find(program.digest); found != built_.end()) return found->second;
    if (being_built_->contains(program.digest)) return nullptr;
  }
  std::optional<Artifact> artifact = stored(program);
  Compiler& compiler = driver_.compiler_for(program.target.device_type());
  // Where a compile is possible, the remote is asked along with the lease.
  if (!artifact && remote_ != nullptr && !(program.sources && compiler.identity())) {
    artifact = fetch(*remote_, program, compiler);
    if (artifact) cache_.insert(*artifact);
  }
  return artifact ? keep(std::move(*artifact)) : nullptr;
}

Builder::Shared Builder::build(const Program& program, std::string_view purpose) {
  Shared artifact = find_cached(program);
  while (!artifact) artifact = build_or_join(program, purpose);
  return artifact;
}

/// Threads share the outcome of one attempt. Null if that was another thread's, and was
/// interrupted.
Builder::Shared Builder::build_or_join(const Program& program, std::string_view purpose) {
  std::promise<Shared> promise;
  std::unique_lock lock(mutex_);
  if (const auto found = built_.find(program.digest); found != built_.end()) return found->second;
  const auto [attempt, is_ours] = being_built_->try_emplace(program.digest, promise.get_future());
  const std::shared_future<Shared> outcome = attempt->second;
  lock.unlock();
  if (!is_ours) {
    const ForkWindow window;
    while (outcome.wait_for(interruption_delay) != std::future_status::ready)
      throw_if_interrupted();
    return outcome.get();
  }
  const auto finish = [&] {
    lock.lock();
    being_built_->erase(program.digest);
    lock.unlock();
  };
  try {
    promise.set_value(build_once(program, purpose));
  } catch (const Interrupted&) {
    finish();
    promise.set_value(nullptr);
    throw;
  } catch (...) {
    promise.set_exception(std::current_exception());
  }
  finish();
  return outcome.get();
}

/// Processes take turns, and each looks first for what an earlier one has stored.
Builder::Shared Builder::build_once(const Program& program, std::string_view purpose) {
  std::unique_ptr<FileLock> turn = cache_.lock(program.digest, compile_time_limit());
  if (auto artifact = stored(program)) return keep(std::move(*artifact));
  Compiler& compiler = driver_.compiler_for(program.target.device_type());
  std::optional<std::chrono::duration<double, std::milli>> took;
  const auto compile_here = [&] {
    const auto start = std::chrono::steady_clock::now();
    Artifact compiled = compile(program, purpose);
    took = std::chrono::steady_clock::now() - start;
    return compiled;
  };
  Artifact artifact = remote_ != nullptr && compiler.identity()
                          ? remote_->compile_once(compiler.artifact_key(program), compile_here)
                          : compile_here();
  cache_.insert(artifact);
  turn.reset();  // The host's log may be slow.
  if (log_ && took) {
    log_(fmt::format("compiled {} for {} in {:.0f} ms: {}", abbreviated(artifact.key),
                     artifact.target, took->count(), purpose));
  }
  return keep(std::move(artifact));
}

Artifact Builder::compile(const Program& program, std::string_view purpose) {
  {
    const std::scoped_lock lock(shared_history().mutex);
    ++shared_history().history.count;
    shared_history().history.last_purpose = purpose;
  }
  Artifact artifact = driver_.compiler_for(program.target.device_type()).compile(program);
  ++compiles_;
  return artifact;
}

bool Builder::is_worth_compiling(const Program& specialized) {
  if (!specialized.sources || !driver_.compiler_for(specialized.target.device_type()).identity()) {
    return false;
  }
  const std::vector<std::string> stored = cache_.programs_in(specialized.family);
  // Counted from the moment of choosing, because its compile may be queued behind many others.
  const std::scoped_lock lock(mutex_);
  std::set<std::string>& family = families_[specialized.family];
  family.insert(stored.begin(), stored.end());
  if (family.size() < most_specializations) family.insert(specialized.digest);
  return family.contains(specialized.digest);
}

Variant Builder::choose(std::vector<Variant> variants) {
  if (variants.size() > 1) {
    const Program& program = variants.front().programs.front();
    if (find_cached(program) || is_worth_compiling(program)) return std::move(variants.front());
  }
  return std::move(variants.back());
}

}  // namespace kernary
