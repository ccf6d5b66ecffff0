#include "runtime/dispatch/first_call.h"

namespace kernary {

FirstCall first_call(Engine& engine, OpSlot& op, ThreadCache& lane, Arguments arguments,
                     Engine::WaitPolicy wait_policy) {
  auto served = engine.serve(op, arguments.to_guard(op.name()), wait_policy);
  if (!served) return {};
  const auto stream = arguments.place_stream(served->call, device_of(served->call.guard));
  const std::uint64_t pinned =
      arguments.pinned_numbers(served->call, served->found.candidate->guard());
  // NOLINTNEXTLINE(modernize-make-unique): braces build the large members in place.
  std::unique_ptr<const ThreadCache::CachedLaunch> cached(new ThreadCache::CachedLaunch{
      served->op.id, pinned, arguments.key(pinned), served->launch_plan(stream)});
  const LaunchPlan* call = &cached->call;
  lane.remember(arguments, cached);
  return {call, served->was_hit, std::move(cached)};
}

}  // namespace kernary
