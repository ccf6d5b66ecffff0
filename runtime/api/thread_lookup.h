#pragma once

#include <kernary/invocation.h>

#include <span>

#include "runtime/api/op_access.h"
#include "runtime/jit/engine.h"

namespace kernary {

/// The first step of every call: a look among the calls that this thread remembers. Inline, so that
/// the simplest calls finish with their state in registers. Every other goes on as an `Invocation`.
class ThreadLookup {
 public:
  [[gnu::always_inline]] ThreadLookup(const Op& op, std::span<const Argument> arguments)
      : cache(OpAccess::engine(op)->thread_caches().mine()),
        cached(cache.find(OpAccess::slot(op).id(), Arguments(arguments))) {}

  /// Runs a simple plan that has no new output. That calls none of the host's code, so nothing can
  /// evict the plan meanwhile.
  [[nodiscard, gnu::always_inline]] bool try_run(std::span<const Argument> arguments) const {
    if (cached == nullptr || !cached->plan.is_simple() || cached->plan.new_output_count() != 0)
        [[unlikely]] {
      return false;
    }
    cache.count_hit();
    cached->plan.run_simple(Arguments(arguments), nullptr);
    return true;
  }

  /// Make no other call first.
  [[nodiscard]] Invocation go_on(const Op& op, std::span<const Argument> arguments) const {
    return {op, arguments, *this};
  }

  ThreadCache& cache;
  const CachedLaunch* cached;  ///< Null if the call is not remembered.
};

}  // namespace kernary
