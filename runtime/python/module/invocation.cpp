#include "runtime/python/module/invocation.h"

#include <kernary/current_stream.h>

#include "runtime/dispatch/first_call.h"

namespace kernary::python {

/// Keeps the call in its lane, since allocating an output can run Python code that makes calls.
struct Invocation::Held {
  Held(ThreadCache& its_lane, FirstCall first)
      : lane(its_lane), running(lane), found(std::move(first)) {}

  ThreadCache& lane;
  ThreadCache::Running running;
  FirstCall found;
};

Invocation::Invocation(const Callee& op, std::span<const Argument> arguments, Arena& arena)
    : op_(op), arguments_(arguments), arena_(arena) {
  ThreadCache& lane = op.engine->thread_caches().mine();
  hold(lane, {lane.find(op.slot->id(), Arguments(arguments)), true, nullptr});
}

Invocation::~Invocation() {
  if (held_ != nullptr) std::destroy_at(held_);
}

void Invocation::prepare(bool may_wait) {
  using enum Engine::WaitPolicy;
  ThreadCache& lane = op_.engine->thread_caches().mine();
  hold(lane, first_call(*op_.engine, *op_.slot, lane, Arguments(arguments_),
                        may_wait ? by_policy : none));
}

void Invocation::hold(ThreadCache& lane, FirstCall found) {
  if (found.call == nullptr) return;
  const LaunchPlan& call = *found.call;
  const std::size_t most = call.results().size() + 1;
  memory_ = arena_.room_for<void*>(most);
  auto* needs = arena_.room_for<Need>(most);
  std::size_t count = 0;
  const auto need = [&](const TensorMeta& meta) {
    new (&needs[count]) Need{meta, memory_[count]};
    ++count;
  };
  for (const LaunchPlan::Result& result : call.results()) {
    if (result.is_new) need(result.meta);
  }
  output_count_ = count;
  if (const auto bytes = static_cast<std::int64_t>(call.workspace_bytes())) {
    const Device device = call.results().front().meta.device();
    need(*new (arena_.room_for<TensorMeta>(1)) TensorMeta(DType::u8, {bytes}, {.device = device}));
  }
  needs_ = {needs, count};
  held_ = new (arena_.room_for<Held>(1)) Held(lane, std::move(found));
}

bool Invocation::can_fail() const { return held_->found.call->can_fail(); }

void Invocation::run(const Framework& framework) {
  const LaunchPlan& call = *held_->found.call;
  if (held_->found.was_hit) held_->lane.count_hit();
  const Device device = call.results().front().meta.device();
  std::optional<StreamGuard> stream;
  if (device.type == DeviceType::cuda) stream.emplace(framework.stream(device));
  const Host* host = framework.host();
  call.run_in(Arguments(arguments_), {memory_, needs_.size()},
              host != nullptr ? *host : op_.engine->host());
}

}  // namespace kernary::python
