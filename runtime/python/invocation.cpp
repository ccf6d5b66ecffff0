#include "runtime/python/invocation.h"

#include <kernary/current_stream.h>

#include <unordered_map>

#include "cache/immortal.h"
#include "cache/packed_meta.h"
#include "runtime/engine.h"

namespace kernary::python {
namespace {

struct Needs {
  std::vector<TensorMeta> allocations;
  std::size_t output_count;
  bool can_fail;
  Device device;
};

/// What each remembered call allocates. A new call at the address of an old one replaces it.
struct NeedsByCall {
  std::mutex mutex;
  std::unordered_map<const ReadyCall*, Needs> all;
};

NeedsByCall& needs_by_call() {
  static Immortal<NeedsByCall> needs;
  return needs.value;
}

Needs needs_of(const Engine::Served& served) {
  const Recipe& recipe = *served.found.candidate->recipe();
  Needs needs{{}, 0, !recipe.errors.empty(), device_of(served.call.guard)};
  const std::vector<TensorMeta> outputs =
      outputs_of(recipe, served.found.symbols, served.call.guard);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (recipe.outputs[i].argument.empty()) needs.allocations.push_back(outputs[i]);
  }
  needs.output_count = needs.allocations.size();
  if (const std::int64_t bytes = recipe.workspace_bytes.evaluate(served.found.symbols)) {
    needs.allocations.push_back({DType::u8, {bytes}, {.device = outputs.front().device()}});
  }
  return needs;
}

/// The memory that the running call has yet to ask for.
thread_local void* const* next_memory = nullptr;

Host host_with(const ParallelFor* threads) {
  const auto hand_out = [](std::size_t, Device) {
    while (*next_memory == nullptr) ++next_memory;
    return std::shared_ptr<void>(std::shared_ptr<void>(), *next_memory++);
  };
  return Host({.allocator = hand_out, .parallel_for = threads != nullptr ? *threads : nullptr});
}

}  // namespace

Invocation::Invocation(const Callee& op, std::span<const Argument> arguments)
    : op_(op), arguments_(arguments), lane_(op.engine->lanes().mine()) {
  if (const ReadyCall* call = lane_.find(op.slot->id(), Arguments(arguments))) hold(*call);
}

Invocation::~Invocation() {
  if (call_ != nullptr) std::destroy_at(reinterpret_cast<Lane::Running*>(running_));
}

void Invocation::prepare() { find(true); }
void Invocation::prepare_if_built() { find(false); }

void Invocation::find(bool may_wait) {
  using enum Engine::Patience;
  const Arguments arguments(arguments_);
  auto served = op_.engine->serve(*op_.slot, arguments.to_guard(op_.slot->name()),
                                  may_wait ? by_policy : none);
  if (!served) return;
  const std::uint64_t pinned =
      arguments.pinned_numbers(served->call, served->found.candidate->guard());
  // NOLINTNEXTLINE(modernize-make-unique): braces build the large members in place.
  std::unique_ptr<const Lane::Memo> memo(
      new Lane::Memo{served->op.id, pinned, arguments.key(pinned), served->ready_call()});
  const ReadyCall& call = memo->call;
  {
    const std::scoped_lock lock(needs_by_call().mutex);
    needs_by_call().all.insert_or_assign(&call, needs_of(*served));
  }
  lane_.remember(arguments, memo);
  memo_ = std::move(memo);
  was_hit_ = served->was_hit;
  hold(call);
}

void Invocation::hold(const ReadyCall& call) {
  const std::scoped_lock lock(needs_by_call().mutex);
  const Needs& needs = needs_by_call().all.at(&call);
  allocations_ = needs.allocations;
  output_count_ = needs.output_count;
  can_fail_ = needs.can_fail;
  device_ = needs.device;
  call_ = &call;
  new (running_) Lane::Running(lane_);
}

void Invocation::run(std::span<void*> memory, const Framework& framework) {
  static const Immortal<Host> own(host_with(nullptr));
  const Host* host = &own.value;
  if (const ParallelFor* threads = framework.threads()) {
    static const Immortal<Host> borrowed(host_with(threads));
    host = &borrowed.value;
  }
  for (std::size_t i = 0; i < memory.size(); ++i) {
    if (allocations_[i].numel() == 0) memory[i] = nullptr;
  }
  if (was_hit_) lane_.count_hit();
  const StreamGuard stream(framework.stream(device_));
  next_memory = memory.data();
  if (output_count_ <= 1) return static_cast<void>(call_->run(Arguments(arguments_), *host));
  static_cast<void>(call_->run_all(Arguments(arguments_), *host));
}

}  // namespace kernary::python
