#include <kernary/op.h>

#include <algorithm>

#include "runtime/dispatch/first_call.h"

namespace kernary {
namespace {

using WaitPolicy = Engine::WaitPolicy;

/// An entry is for one device, so a foreach call whose lists span several is a call for each.
std::vector<Arguments::Part> parts_of(OpSlot& op, Arguments arguments) {
  std::vector<Arguments::Part> parts = arguments.split_by_device();
  if (parts.empty()) return parts;
  const Declaration& overload = op.current().finder->op().overloads().front();
  if (overload.form != Declaration::Form::foreach || !overload.joined.empty()) parts.clear();
  return parts;
}

template <class Run>
std::vector<Tensor> run_parts(Engine& engine, OpSlot& op, std::span<const Arguments::Part> parts);

template <class Run>
[[gnu::noinline]] auto dispatch_first(Engine& engine, OpSlot& op, ThreadCache& lane,
                                      Arguments arguments, Run run) {
  if (const auto parts = parts_of(op, arguments); !parts.empty()) {
    return Run::from_all(run_parts<typename Run::ForPart>(engine, op, parts));
  }
  const FirstCall first = first_call(engine, op, lane, arguments, WaitPolicy::by_policy);
  if (first.was_hit) lane.count_hit();
  const ThreadCache::Running running(lane);
  return run(*first.call, arguments, engine.host());
}

/// The hit path.
template <class Run>
auto dispatch(Engine& engine, OpSlot& op, Arguments arguments, Run run) {
  ThreadCache& lane = engine.thread_caches().mine();
  const LaunchPlan* call = lane.find(op.id(), arguments);
  if (call == nullptr) [[unlikely]] {
    return dispatch_first(engine, op, lane, arguments, run);
  }
  lane.count_hit();
  const ThreadCache::Running running(lane);
  return run(*call, arguments, engine.host());
}

// The three ways to run a call, by what they return.

struct RunForAll {
  using ForPart = RunForAll;
  std::vector<Tensor> operator()(const LaunchPlan& call, Arguments given, const Host& host) const {
    return call.run_all(given, host);
  }
  static std::vector<Tensor> from_all(std::vector<Tensor> outputs) { return outputs; }
};

struct RunForNone {
  using ForPart = RunForAll;
  void operator()(const LaunchPlan& call, Arguments given, const Host& host) const {
    call.run_into(given, host);
  }
  static void from_all(const std::vector<Tensor>& /*outputs*/) {}
};

struct RunForOne {
  /// If one part has a new output then each has, and all but one would be lost.
  struct ForPart : RunForAll {
    std::vector<Tensor> operator()(const LaunchPlan& call, Arguments given,
                                   const Host& host) const {
      if (call.results().front().is_new) call.refuse_one_result("several");
      return call.run_all(given, host);
    }
  };
  Tensor operator()(const LaunchPlan& call, Arguments given, const Host& host) const {
    return call.run(given, host);
  }
  static Tensor from_all(std::vector<Tensor> outputs) { return std::move(outputs.front()); }
};

/// The outputs are one list after another, each with a tensor for every item.
template <class Run>
std::vector<Tensor> run_parts(Engine& engine, OpSlot& op, std::span<const Arguments::Part> parts) {
  std::map<std::pair<std::size_t, std::size_t>, Tensor> by_list_and_item;
  for (const Arguments::Part& part : parts) {
    const std::size_t count = part.items.size();
    for (std::size_t i = 0;
         const Tensor& output : dispatch(engine, op, Arguments(part.arguments), Run())) {
      by_list_and_item.emplace(std::pair(i / count, part.items[i % count]), output);
      ++i;
    }
  }
  std::vector<Tensor> outputs;
  for (const auto& [place, output] : by_list_and_item) outputs.push_back(output);
  return outputs;
}

}  // namespace

const std::string& Op::name() const { return slot_->name(); }

Tensor Op::run(Span arguments) const {
  return dispatch(*engine_, *slot_, Arguments(arguments), RunForOne());
}

std::vector<Tensor> Op::run_for_all(Span arguments) const {
  return dispatch(*engine_, *slot_, Arguments(arguments), RunForAll());
}

void Op::run_into(Span arguments) const {
  dispatch(*engine_, *slot_, Arguments(arguments), RunForNone());
}

bool Op::is_ready(Span arguments) const {
  ThreadCache& lane = engine_->thread_caches().mine();
  if (lane.find(slot_->id(), Arguments(arguments)) != nullptr) return true;
  const auto parts = parts_of(*slot_, Arguments(arguments));
  if (parts.empty()) {
    return first_call(*engine_, *slot_, lane, Arguments(arguments), WaitPolicy::none).call !=
           nullptr;
  }
  // Counted, not stopped at the first no, so that every build starts.
  return std::ranges::count_if(parts,
                               [&](const auto& part) { return !is_ready(part.arguments); }) == 0;
}

Explanation Op::make_explanation(Span arguments) const {
  return engine_->explain(*slot_, Arguments(arguments).to_guard(name()));
}

}  // namespace kernary
