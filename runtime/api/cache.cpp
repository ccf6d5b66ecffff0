#include <kernary/cache.h>

#include "runtime/jit/engine.h"

namespace kernary {

Cache::Cache(CacheOptions options) : engine_(std::make_shared<Engine>(std::move(options))) {}

Op Cache::op(std::string_view name) const { return {engine_, engine_->op(name)}; }

Explanation Cache::explain(std::string_view call) const { return engine_->explain(call); }

void Cache::preload(std::string_view call) const { engine_->preload(call); }

void Cache::preload(Device device) const { engine_->preload_bundles(device); }

void Cache::wait() const { engine_->wait(); }

Stats Cache::stats() const { return engine_->stats(); }

}  // namespace kernary
