#pragma once

#include <kernary/cache.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "cache/base/fork.h"
#include "compiler/frontend/catalog.h"
#include "runtime/backends/cpu/cores.h"
#include "runtime/dispatch/host.h"
#include "runtime/dispatch/thread_caches.h"
#include "runtime/jit/jit.h"
#include "runtime/jit/op_slot.h"
#include "runtime/jit/recompile_watch.h"
#include "runtime/jit/recorder.h"

namespace kernary {

/// The state behind a `Cache`, and the way of a call that its thread does not remember.
/// Safe to share between threads. Each way in takes a `ForkShield`, which covers all that it owns.
class Engine {
 public:
  /// What a miss does when it needs a compile that the policy allows.
  enum class WaitPolicy : std::uint8_t {
    by_policy,  ///< Waits under `compile`, and throws under `background`.
    wait,       ///< Waits under both, and for the best kernel even if a slower one is cached.
    none,       ///< Returns nothing, under every policy.
  };

  /// A call with an entry to serve it.
  struct Served {
    OpSlot::Version op;
    Binding call;
    Found found;
    bool was_hit;

    [[nodiscard]] const Schema& schema() const {
      return op.finder->op().overloads()[call.overload].schema;
    }
    [[nodiscard]] LaunchPlan launch_plan(std::optional<std::size_t> stream_position = {}) const;
  };

  explicit Engine(CacheOptions options) : Engine(std::move(options), ForkShield()) {}

  ThreadCaches& thread_caches() { return thread_caches_; }
  [[nodiscard]] const Host& host() const { return host_; }

  [[nodiscard]] bool has_remote() const { return remote_ != nullptr; }
  /// Whether a thread may take a call that has missed to miss again, without asking.
  [[nodiscard]] bool remembers_misses() const { return on_miss_ == OnMiss::fallback; }

  OpSlot& op(std::string_view name);
  /// `given` is the call, not yet bound. Counts a miss, and leaves a hit for the caller to count.
  std::optional<Served> serve(OpSlot& op, Guard given, WaitPolicy wait_policy);
  /// The bundle, cache file or remote that holds the entry.
  [[nodiscard]] std::string origin_of(const Served& served) const {
    const EntrySource* source = served.found.candidate->source();
    return source != nullptr ? source->name() : cache_.file().string();
  }
  Explanation explain(OpSlot& op, Guard given);
  // These two take a call in the notation.
  Explanation explain(std::string_view call);
  void preload(std::string_view call);
  void preload_bundles(Device device);
  void wait();
  Stats stats();

 private:
  Engine(CacheOptions options, const ForkShield& shield);

  [[nodiscard]] bool may_compile() const {
    return on_miss_ == OnMiss::compile || on_miss_ == OnMiss::background;
  }
  [[nodiscard]] std::span<const std::unique_ptr<Store>> reusable_bundles() const;
  std::shared_ptr<Finder> make_finder(const std::string& name);
  bool load(Candidate& candidate);
  Jit::Request request_for(OpSlot& op, const std::shared_ptr<Finder>& finder, const Lookup& lookup,
                           const Plan& plan);
  Found improve(OpSlot& op, const std::shared_ptr<Finder>& finder, const Declaration& overload,
                const Lookup& lookup, WaitPolicy wait_policy, Found provisional);
  std::optional<Found> miss(OpSlot& op, const std::shared_ptr<Finder>& finder,
                            const Declaration& overload, const Lookup& lookup,
                            WaitPolicy wait_policy);
  Nearest note_miss(Finder& finder, const Call& call, Effort effort);
  void preload_entries(const Candidates& filed, Device device);

  ThreadCaches thread_caches_;
  Host host_;
  OnMiss on_miss_;
  Builder::Log log_;
  Trust trust_;
  std::optional<SecretKey> signer_;
  std::vector<std::unique_ptr<Store>> bundles_;
  Catalog catalog_;
  LocalCache cache_;
  std::unique_ptr<Remote> remote_;  ///< May be null.
  /// At least two, so that a miss need not wait for a build in the background.
  Driver driver_{[] { return std::max(cpu::allowed_cores(), 2); }};
  ThisMachine machine_{driver_, may_compile()};
  CodeLoader code_;
  WeightsLoader weights_{cache_, bundles_};
  std::shared_ptr<Recorder> recorder_;
  std::mutex mutex_;  ///< For the next two.
  std::map<std::string, OpSlot, std::less<>> ops_;
  std::map<Field, std::uint64_t> misses_;
  RecompileWatch recompiles_;
  /// Last, so that its thread stops before what it uses is destroyed.
  Jit jit_;
};

}  // namespace kernary
