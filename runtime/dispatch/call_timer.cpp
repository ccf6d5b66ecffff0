#include "runtime/dispatch/call_timer.h"

#include <kernary/profiler.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <tuple>

#include "cache/base/environment.h"
#include "cache/base/fork.h"
#include "cache/base/immortal.h"

namespace kernary {
namespace {

/// Its mutex also guards each profiler's totals.
struct LiveProfilers {
  std::mutex mutex;
  std::vector<Profiler*> all;
};

LiveProfilers& live_profilers() {
  static Immortal<LiveProfilers> live;
  return live.value;
}

LaunchProfile& profile_of(const CallTimer::Launch& launch, std::vector<LaunchProfile>& sorted) {
  using Key = std::tuple<std::size_t, std::string_view, std::string_view>;
  const auto key_of = [](const auto& each) { return Key(each.step, each.artifact, each.function); };
  const auto place = std::ranges::lower_bound(sorted, key_of(launch), {}, key_of);
  if (place != sorted.end() && key_of(*place) == key_of(launch)) return *place;
  return *sorted.insert(place, {.step = launch.step,
                                .function = std::string(launch.function),
                                .artifact = std::string(launch.artifact),
                                .fastest = std::chrono::nanoseconds::max()});
}

}  // namespace

struct Profiler::Totals {
  std::map<std::string, OpProfile> by_op;
};

Profiler::Profiler() : totals_(std::make_unique<Totals>()) {
  const ForkShield shield;
  const std::scoped_lock lock(live_profilers().mutex);
  live_profilers().all.push_back(this);
  ++CallTimer::profilers;
}

Profiler::~Profiler() {
  const ForkShield shield;
  const std::scoped_lock lock(live_profilers().mutex);
  std::erase(live_profilers().all, this);
  --CallTimer::profilers;
}

std::vector<OpProfile> Profiler::ops() const {
  const ForkShield shield;
  const std::scoped_lock lock(live_profilers().mutex);
  std::vector<OpProfile> all;
  for (const auto& [name, profile] : totals_->by_op) all.push_back(profile);
  std::ranges::stable_sort(all, std::greater(), &OpProfile::total);
  return all;
}

void CallTimer::start_if_environment_asks() {
  if (environment("KERNARY_PROFILE") != "1") return;
  static Immortal<Profiler> process;
  [[maybe_unused]] static const int reports = std::atexit([] {
    std::string tables = to_string(process.value.ops());
    tables.pop_back();
    print_diagnostic("profile:\n" + tables);
  });
}

CallTimer::CallTimer(std::size_t launch_count) {
  launches_.reserve(launch_count);
  last_ = Clock::now();
}

void CallTimer::lap(const Launch& launch) {
  const Clock::time_point now = Clock::now();
  add(launch, now - std::exchange(last_, now));
}

void CallTimer::add(const Launch& launch, std::chrono::nanoseconds time) {
  launches_.emplace_back(launch, time);
}

void CallTimer::report(const std::string& op) const {
  const ForkShield shield;
  const std::scoped_lock lock(live_profilers().mutex);
  for (const Profiler* profiler : live_profilers().all) {
    OpProfile& profile = profiler->totals_->by_op[op];
    if (profile.calls++ == 0) profile.op = op;
    for (const auto& [launch, time] : launches_) {
      LaunchProfile& known = profile_of(launch, profile.launches);
      known.units = launch.units;
      known.is_parallel = launch.is_parallel;
      ++known.calls;
      known.total += time;
      known.fastest = std::min(known.fastest, time);
      profile.total += time;
    }
  }
}

}  // namespace kernary
