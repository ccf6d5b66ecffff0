#pragma once

// For runtime/python/invocation.cpp only. Use <kernary/invocation.h>.

#include <memory>

#include "runtime/jit/engine.h"

namespace kernary {

struct FirstCall {
  FirstCall(const CachedLaunch* found, bool is_hit, std::nullptr_t /*unused*/)
      : call(found != nullptr ? &found->plan : nullptr), was_hit(is_hit), cached(found) {
    if (found != nullptr) found->retain();
  }
  const LaunchPlan* call;
  bool was_hit;
  std::unique_ptr<const CachedLaunch, decltype([](const CachedLaunch* it) { it->release(); })>
      cached;
};

inline FirstCall first_call(Engine& engine, OpSlot& op, ThreadCache& cache, Arguments arguments,
                            Engine::WaitPolicy wait_policy) {
  auto served = engine.serve(op, arguments.to_guard(op.name()), wait_policy);
  if (!served) return {nullptr, false, nullptr};
  const auto stream = arguments.place_stream(served->call, device_of(served->call.guard));
  const auto pinned = arguments.pinned_numbers(served->call, served->found.candidate->guard());
  return {&cache.remember(served->op.id, arguments, pinned, served->launch_plan(stream)),
          served->was_hit, nullptr};
}

}  // namespace kernary
