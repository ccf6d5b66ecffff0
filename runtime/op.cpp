#include <kernary/op.h>

#include "runtime/engine.h"

namespace kernary {
namespace {

using Patience = Engine::Patience;

/// A call that its thread's lane did not have.
struct FirstCall {
  const ReadyCall* call = nullptr;  ///< Null if there is no kernel yet.
  bool was_hit = false;
  std::unique_ptr<const Lane::Memo> unless_remembered;
};

FirstCall first_call(Engine& engine, OpSlot& op, Lane& lane, Arguments arguments,
                     Patience patience) {
  auto served = engine.serve(op, arguments.to_guard(op.name()), patience);
  if (!served) return {};
  const auto stream = arguments.place_stream(served->call, device_of(served->call.guard));
  const std::uint64_t pinned =
      arguments.pinned_numbers(served->call, served->found.candidate->guard());
  // NOLINTNEXTLINE(modernize-make-unique): braces build the large members in place.
  std::unique_ptr<const Lane::Memo> memo(
      new Lane::Memo{served->op.id, pinned, arguments.key(pinned), served->ready_call(stream)});
  const ReadyCall* call = &memo->call;
  lane.remember(arguments, memo);
  return {call, served->was_hit, std::move(memo)};
}

template <class Run>
[[gnu::noinline]] auto dispatch_first(Engine& engine, OpSlot& op, Lane& lane, Arguments arguments,
                                      Run run) {
  const FirstCall first = first_call(engine, op, lane, arguments, Patience::by_policy);
  if (first.was_hit) lane.count_hit();
  const Lane::Running running(lane);
  return run(*first.call, arguments, engine.host());
}

/// The hit path.
template <class Run>
auto dispatch(Engine& engine, OpSlot& op, Arguments arguments, Run run) {
  Lane& lane = engine.lanes().mine();
  const ReadyCall* call = lane.find(op.id(), arguments);
  if (call == nullptr) [[unlikely]] {
    return dispatch_first(engine, op, lane, arguments, run);
  }
  lane.count_hit();
  const Lane::Running running(lane);
  return run(*call, arguments, engine.host());
}

}  // namespace

const std::string& Op::name() const { return slot_->name(); }

Tensor Op::run(Span arguments) const {
  return dispatch(*engine_, *slot_, Arguments(arguments),
                  [](const ReadyCall& call, Arguments given, const Host& host) {
                    return call.run(given, host);
                  });
}

void Op::run_into(Span arguments) const {
  dispatch(
      *engine_, *slot_, Arguments(arguments),
      [](const ReadyCall& call, Arguments given, const Host& host) { call.run_into(given, host); });
}

bool Op::is_ready(Span arguments) const {
  Lane& lane = engine_->lanes().mine();
  return lane.find(slot_->id(), Arguments(arguments)) != nullptr ||
         first_call(*engine_, *slot_, lane, Arguments(arguments), Patience::none).call != nullptr;
}

Explanation Op::make_explanation(Span arguments) const {
  return engine_->explain(*slot_, Arguments(arguments).to_guard(name()));
}

}  // namespace kernary
