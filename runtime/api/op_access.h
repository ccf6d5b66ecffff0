#pragma once

#include <kernary/op.h>

#include <memory>
#include <utility>

namespace kernary {

/// What is behind an `Op`, for the library's own use.
struct OpAccess {
  static const std::shared_ptr<Engine>& engine(const Op& op) { return op.engine_; }
  static OpSlot& slot(const Op& op) { return *op.slot_; }
  static Op make(std::shared_ptr<Engine> engine, OpSlot& slot) { return {std::move(engine), slot}; }
};

}  // namespace kernary
