// The schedules that are worth timing, beyond those that a rule of thumb picks.

#include <algorithm>

#include "compiler/schedule/schedule.h"
#include "compiler/triton/lowering.h"

namespace kernary {
namespace {

/// The schedule with each combination of the values. The first is the usual one.
std::vector<Schedule> with_each_constant(const auto& tunables, const Schedule& usual) {
  std::vector<Schedule> all = {usual};
  for (const auto& [name, values] : tunables) {
    for (const Schedule& earlier : std::exchange(all, {})) {
      all.push_back(earlier);
      for (const std::int64_t value : std::span(values).subspan(1))
        all.emplace_back(earlier).constants[name] = value;
    }
  }
  return all;
}

/// Sizes only shrink, because the usual ones are as large as the stack and the registers allow.
std::vector<Schedule> neighbours_of(const Schedule& usual, const Plan& plan) {
  std::vector<Schedule> all;
  const auto shrink = [&](std::int64_t Schedule::* size, std::int64_t least) {
    for (const std::int64_t divisor : {2, 4}) {
      if (usual.*size / divisor >= least) all.emplace_back(usual).*size /= divisor;
    }
  };
  using enum Schedule::Loop;
  if (plan.device == DeviceType::cuda) {
    if (usual.loop == items) shrink(&Schedule::unroll, 1);
    if (usual.loop == rows || usual.loop == across_rows) shrink(&Schedule::lanes, 1);
  } else if (usual.loop == tiles) {
    shrink(&Schedule::width, 32);
    shrink(&Schedule::height, 16);
  } else if (usual.loop == across_rows) {
    shrink(&Schedule::width, 64);
  } else if (usual.loop == rows) {
    const auto& outputs = std::get<LoopNest>(plan.loops).outputs;
    if (outputs.size() == 1 && outputs.front().strides[0] == 1) {
      all.emplace_back(usual).non_temporal = true;
    }
  }
  return all;
}

}  // namespace

std::vector<Schedule> candidate_schedules(const Plan& plan, const Target& target) {
  std::vector<Schedule> all = schedules(plan, target);
  auto tunables = plan.declaration->tunables;
  tunables.merge(triton_configurations(*plan.declaration));
  if (!tunables.empty()) return with_each_constant(tunables, all.back());
  for (const Schedule& schedule : neighbours_of(all.back(), plan)) {
    if (std::ranges::count(all, schedule) == 0) all.push_back(schedule);
  }
  return all;
}

}  // namespace kernary
