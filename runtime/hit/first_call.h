#pragma once

#include <memory>

#include "runtime/engine.h"

namespace kernary {

/// A call that its thread's lane did not have.
struct FirstCall {
  const ReadyCall* call = nullptr;  ///< Null if there is no kernel yet.
  bool was_hit = false;
  std::unique_ptr<const Lane::Memo> unless_remembered;
};

/// Serves the call, and has the lane remember it.
FirstCall first_call(Engine& engine, OpSlot& op, Lane& lane, Arguments arguments,
                     Engine::Patience patience);

}  // namespace kernary
