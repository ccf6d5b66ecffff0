#include "runtime/jit/builder.h"

#include <chrono>
#include <exception>
#include <stop_token>
#include <system_error>

#include "cache/base/hash.h"
#include "cache/base/immortal.h"
#include "cache/base/interruption.h"
#include "cache/base/start_thread.h"
#include "cache/base/text.h"
#include "cache/store/parallel.h"
#include "runtime/backends/cpu/cores.h"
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

bool Builder::can_compile(const Program& program) const {
  return program.sources && compiler_for(program).identity();
}

Builder::Shared Builder::in_memory(const Program& program) {
  const std::scoped_lock lock(mutex_);
  const auto found = built_.find(program.digest);
  return found != built_.end() ? found->second : nullptr;
}

std::optional<Artifact> Builder::stored(const Program& program) {
  Compiler& compiler = compiler_for(program);
  std::optional<Artifact> artifact = fetch(cache_, program, compiler);
  if (artifact) cache_.note_use(*artifact);
  for (const auto& bundle : bundles_) {
    if (artifact) break;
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
  if (Shared known = in_memory(program)) return known;
  if (const std::scoped_lock lock(mutex_); being_built_->contains(program.digest)) return nullptr;
  std::optional<Artifact> artifact = stored(program);
  // Where a compile is possible, the remote is asked along with the lease.
  if (!artifact && remote_ != nullptr && !can_compile(program)) {
    artifact = fetch(*remote_, program, compiler_for(program));
    if (artifact) cache_.insert(*artifact);
  }
  return artifact ? keep(std::move(*artifact)) : nullptr;
}

Builder::Shared Builder::build(const Program& program, std::string_view call) {
  const Shared cached = find_cached(program);
  return cached ? cached : build_missing(program, {call});
}

std::vector<Builder::Shared> Builder::build_all(std::span<const Program> programs,
                                                Purpose purpose) {
  std::vector<const Program*> missing;
  for (const Program& program : programs) {
    if (!in_memory(program)) missing.push_back(&program);
  }
  if (missing.size() > 1 && !purpose.is_upgrade) build_in_parallel(missing, purpose);
  std::vector<Shared> artifacts;
  for (const Program& program : programs) artifacts.push_back(build_missing(program, purpose));
  return artifacts;
}

/// The first failure, or an interruption of this thread, stops the other compiles.
void Builder::build_in_parallel(std::span<const Program* const> programs, Purpose purpose) {
  std::stop_source cancel;
  std::exception_ptr failure;
  const auto give_up = [&] {
    if (cancel.request_stop()) failure = std::current_exception();
  };
  const auto build_each = [&] {
    for_each_in_parallel(programs.size(), cpu::allowed_cores(), [&](std::size_t i) {
      const ForkShield shield;
      const InterruptOnStop interruptible(cancel.get_token());
      try {
        if (!cancel.stop_requested()) build_missing(*programs[i], purpose);
      } catch (...) {
        give_up();
      }
    });
  };
  std::packaged_task<void()> task(build_each);
  const std::future<void> done = task.get_future();
  const ForkWindow window;
  try {
    // This thread only watches, because it alone can learn of its host's Ctrl-C.
    const std::jthread leader = start_thread(std::move(task));
    try {
      while (done.wait_for(interruption_delay) != std::future_status::ready) throw_if_interrupted();
    } catch (const Interrupted&) {
      cancel.request_stop();
      throw;
    }
  } catch (const std::system_error&) {
    return;  // With no thread to be had, the caller builds them one by one.
  }
  if (failure) std::rethrow_exception(failure);
}

Builder::Shared Builder::build_missing(const Program& program, Purpose purpose) {
  Shared artifact;
  while (!artifact) artifact = build_or_join(program, purpose);
  return artifact;
}

/// Threads share the outcome of one attempt. Null if that was another thread's, and was
/// interrupted.
Builder::Shared Builder::build_or_join(const Program& program, Purpose purpose) {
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
Builder::Shared Builder::build_once(const Program& program, Purpose purpose) {
  std::unique_ptr<FileLock> turn = cache_.lock(program.digest, compile_time_limit());
  if (auto artifact = stored(program)) return keep(std::move(*artifact));
  Compiler& compiler = compiler_for(program);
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
                     artifact.target, took->count(), purpose.call));
  }
  return keep(std::move(artifact));
}

Artifact Builder::compile(const Program& program, Purpose purpose) {
  if (!purpose.is_upgrade) {
    const std::scoped_lock lock(shared_history().mutex);
    ++shared_history().history.count;
    shared_history().history.last_purpose = purpose.call;
  }
  Artifact artifact = compiler_for(program).compile(program);
  artifact.origin = local_origin;
  ++(purpose.is_upgrade ? upgrades_ : compiles_);
  return artifact;
}

}  // namespace kernary
