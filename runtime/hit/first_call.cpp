#include "runtime/hit/first_call.h"

namespace kernary {

FirstCall first_call(Engine& engine, OpSlot& op, Lane& lane, Arguments arguments,
                     Engine::Patience patience) {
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

}  // namespace kernary
