#include <kernary/cache.h>

#include "cache/notation.h"
#include "runtime/engine.h"

namespace kernary {

Cache::Cache(CacheOptions options) : engine_(std::make_shared<Engine>(std::move(options))) {}

Op Cache::op(std::string_view name) const { return {engine_, engine_->op(name)}; }

Explanation Cache::explain(std::string_view call) const {
  Guard given = parse_guard(call);
  OpSlot& op = engine_->op(given.op);
  return engine_->explain(op, std::move(given));
}

void Cache::preload(std::string_view call) const {
  Guard given = parse_guard(call);
  OpSlot& op = engine_->op(given.op);
  Engine::Served served = engine_->serve(op, std::move(given), Engine::Patience::wait).value();
  // A GPU gets the code only once a call is worked out for it.
  static_cast<void>(served.ready_call());
}

void Cache::preload(Device device) const { engine_->preload_bundles(device); }

void Cache::wait() const { engine_->wait(); }

Stats Cache::stats() const { return engine_->stats(); }

}  // namespace kernary
