#pragma once

#include <memory>

#include "runtime/jit/engine.h"

namespace kernary {

/// A call that its thread's lane did not have.
struct FirstCall {
  const LaunchPlan* call = nullptr;  ///< Null if there is no kernel yet.
  bool was_hit = false;
  std::unique_ptr<const ThreadCache::CachedLaunch> unless_remembered;
};

/// Serves the call, and has the lane remember it.
FirstCall first_call(Engine& engine, OpSlot& op, ThreadCache& lane, Arguments arguments,
                     Engine::WaitPolicy wait_policy);

}  // namespace kernary
