#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "cache/base/fork.h"
#include "runtime/jit/background.h"
#include "runtime/jit/builder.h"
#include "runtime/jit/op_slot.h"
#include "runtime/jit/variants.h"
#include "runtime/jit/weights.h"

namespace kernary {

/// Turns a planned call into a stored and loaded entry. Safe to share between threads, each under
/// a `ForkShield`.
class Jit {
 public:
  /// The variants of one call that matter.
  struct Request {
    OpSlot* slot;
    std::shared_ptr<Finder> finder;  ///< Keeps the op alive.
    Guard guard;
    std::vector<Variant> variants;
    std::size_t best = 0;               ///< The fastest that is cached, or is worth a compile.
    std::optional<std::size_t> cached;  ///< The fastest that needs no build.
  };

  /// What the JIT works with. All must outlive it, and `remote` may be null.
  struct Parts {
    Driver& driver;
    LocalCache& cache;
    std::span<const std::unique_ptr<Store>> bundles;
    Remote* remote;
    CodeLoader& code;
    WeightsLoader& weights;
  };

  /// Artifacts are taken from `reusable_bundles` only. A host that allows one thread gets a second,
  /// for upgrades, only once a call that would gain from one is repeated.
  Jit(const Parts& parts, std::span<const std::unique_ptr<Store>> reusable_bundles,
      Builder::Log log, bool is_single_threaded)
      : parts_(parts),
        builder_(parts.driver, parts.cache, reusable_bundles, parts.remote, std::move(log)),
        is_single_threaded_(is_single_threaded) {}

  Request prepare(OpSlot& slot, std::shared_ptr<Finder> finder, Guard guard,
                  std::vector<Variant> variants);

  /// Waits for the best variant.
  Found build(const Request& request) { return store(request, request.best, {}); }
  /// Gives the cached variant, and starts an upgrade if it is not the best.
  Found serve_cached(Request request);
  /// Builds the best variant later, and then has every thread look its calls of the op up again.
  void start_upgrade(Request request);
  /// Throws instead, once, if the last such build of this variant failed.
  void start_build(Request request);

  /// Returns when no background build is left.
  void wait();

  /// Upgrades count only once `wait` has waited for them, so that the number depends on no timing.
  [[nodiscard]] std::uint64_t compiles() const { return builder_.compiles() + awaited_upgrades_; }
  [[nodiscard]] std::uint64_t upgrades() const { return builder_.upgrades(); }

 private:
  bool is_cached(const Variant& variant);
  bool is_worth_compiling(const Variant& variant);
  [[nodiscard]] std::string origin_of_plans(const OpDefinition& op) const;
  Found store(const Request& request, std::size_t which, Builder::Purpose purpose);

  Parts parts_;
  Builder builder_;
  bool is_single_threaded_;
  std::mutex mutex_;  ///< For the next two.
  SpecializationBudget budget_;
  std::set<OpSlot*> upgraded_;
  /// A child has none of its parent's pending upgrades. Looking the calls up again starts its own.
  ForkHook restart_upgrades_{{ForkHook::When::in_child, [this] {
                                for (OpSlot* slot : upgraded_) slot->forget_launches();
                              }}};
  std::atomic<std::uint64_t> awaited_upgrades_ = 0;
  /// Last, so that its thread stops before what it uses is destroyed.
  PerProcess<Background> background_;
};

}  // namespace kernary
