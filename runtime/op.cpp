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

[[gnu::noinline]] FirstCall first_call(Engine& engine, OpSlot& op, Lane& lane, Arguments arguments,
                                       Patience patience) {
  const auto served = engine.serve(op, arguments.to_guard(op.name()), patience);
  if (!served) return {};
  // NOLINTNEXTLINE(modernize-make-unique): braces build the large members in place.
  std::unique_ptr<const Lane::Memo> memo(
      new Lane::Memo{served->op.id, arguments.key(served->call, served->found.candidate->guard()),
                     served->ready_call()});
  const ReadyCall* call = &memo->call;
  lane.remember(arguments, memo);
  return {call, served->was_hit, std::move(memo)};
}

/// The hit path. `run` gets the ready call and the values of its arguments.
template <class Run>
auto dispatch(Engine& engine, OpSlot& op, Arguments arguments, Run run) {
  Lane& lane = engine.lanes().mine();
  FirstCall first;
  const ReadyCall* call = lane.find(op.id(), arguments);
  if (call != nullptr) [[likely]] {
    lane.count_hit();
  } else {
    first = first_call(engine, op, lane, arguments, Patience::by_policy);
    if (first.was_hit) lane.count_hit();
    call = first.call;
  }
  const Lane::Running running(lane);
  ReadyCall::Values values;
  arguments.copy_values(values.data());
  return run(*call, values, engine.host());
}

}  // namespace

const std::string& Op::name() const { return slot_->name(); }

Tensor Op::run(Span arguments) const {
  return dispatch(*engine_, *slot_, Arguments(arguments),
                  [](const ReadyCall& call, auto& values, const Host& host) {
                    return call.run(values, host);
                  });
}

void Op::run_into(Span arguments) const {
  dispatch(*engine_, *slot_, Arguments(arguments),
           [](const ReadyCall& call, auto& values, const Host& host) { call.run_into(values, host); });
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
