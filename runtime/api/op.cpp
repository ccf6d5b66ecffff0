// The one path of a call, and the methods of Op that follow it. They share a file so that a hit's
// steps are inlined into each other.

#include <kernary/invocation.h>
#include <kernary/op.h>

#include <algorithm>
#include <deque>
#include <map>

#include "cache/base/text.h"
#include "runtime/api/op_access.h"
#include "runtime/api/thread_lookup.h"
#include "runtime/jit/engine.h"

namespace kernary {
namespace {

/// An entry is for one device, so a foreach call whose lists span several is a call for each.
std::vector<Arguments::Part> parts_of(OpSlot& op, Arguments arguments) {
  std::vector<Arguments::Part> parts = arguments.split_by_device();
  if (parts.empty()) return parts;
  const OpSlot::Version version = op.current();
  const Declaration& overload = version.finder->op().overloads().front();
  if (overload.form != Declaration::Form::foreach || !overload.joined.empty()) parts.clear();
  return parts;
}

const Host& host_of(const Op& op) { return OpAccess::engine(op)->host(); }

[[noreturn, gnu::noinline]] void refuse_one_result(const Op& op, std::size_t count) {
  fail("{}: the call has {} outputs; get them with Op::run_all, or give out", op.name(), count);
}

[[gnu::noinline, gnu::flatten]] void run_for_no_result(const Op& op,
                                                       std::span<const Argument> arguments,
                                                       ThreadLookup lookup) {
  Invocation call = lookup.go_on(op, arguments);
  call.prepare();
  if (call.new_output_count() != 0) refuse_one_result(op, call.outputs().size());
  call.run({});
}

}  // namespace

struct Invocation::Split {
  Split(const Op& op, std::vector<Arguments::Part> by_device) : parts(std::move(by_device)) {
    for (const Arguments::Part& part : parts) calls.emplace_back(op, part.arguments);
  }

  [[gnu::noinline]] static void destroy(Split* split) { std::default_delete<Split>()(split); }

  /// Does not stop at the first no, so that every build starts.
  bool find_kernels(bool may_wait) {
    bool all = true;
    for (Invocation& call : calls) all &= call.is_ready() || call.find_kernel(may_wait);
    if (all) merge_outputs();
    return all;
  }

  /// A part's outputs are one list after another, each with a tensor for every item of the part.
  void merge_outputs() {
    std::map<std::pair<std::size_t, std::size_t>, std::pair<std::size_t, Output>> by_list_and_item;
    for (std::size_t part = 0; part < parts.size(); ++part) {
      const std::vector<std::size_t>& items = parts[part].items;
      for (std::size_t i = 0; Output output : calls[part].outputs()) {
        const std::size_t item = items[i % items.size()];
        if (output.item >= 0) output.item = static_cast<std::int32_t>(item);
        by_list_and_item.emplace(std::pair(i++ / items.size(), item), std::pair(part, output));
      }
    }
    for (const auto& [place, found] : by_list_and_item) {
      outputs.push_back(found.second);
      if (found.second.is_new) part_of_new_output.push_back(found.first);
    }
  }

  [[gnu::noinline]] void run(std::span<void* const> memory, const Executor* executor) const {
    std::vector<std::vector<void*>> shares(parts.size());
    for (std::size_t i = 0; i < memory.size(); ++i) {
      shares[part_of_new_output[i]].push_back(memory[i]);
    }
    // No part writes until the arguments of all have passed.
    for (const Invocation& call : calls) call.plan_->check(Arguments(call.arguments_));
    for (std::size_t i = 0; i < calls.size(); ++i) calls[i].run(shares[i], executor);
  }

  std::vector<Arguments::Part> parts;
  std::deque<Invocation> calls;
  std::vector<Output> outputs;
  std::vector<std::size_t> part_of_new_output;
};

Invocation::Invocation(const Op& op, std::span<const Argument> arguments)
    : Invocation(op, arguments, ThreadLookup(op, arguments)) {}

Invocation::Invocation(const Op& op, std::span<const Argument> arguments,
                       const ThreadLookup& lookup)
    : op_(op), arguments_(arguments), thread_cache_(lookup.cache) {
  if (lookup.cached != nullptr) [[likely]] {
    adopt(*lookup.cached);
  }
}

Invocation::~Invocation() {
  if (cached_ != nullptr) [[likely]] {
    cached_->release();
  } else {
    Split::destroy(split_);
  }
}

void Invocation::adopt(const CachedLaunch& cached) {
  cached.retain();
  cached_ = &cached;
  plan_ = &cached.plan;
}

void Invocation::prepare() {
  if (!is_ready()) [[unlikely]] {
    find_kernel(true);
  }
}

bool Invocation::try_prepare() { return is_ready() || find_kernel(false); }

[[gnu::noinline]] bool Invocation::find_kernel(bool may_wait) {
  OpSlot& slot = OpAccess::slot(op_);
  const Arguments arguments(arguments_);
  if (!may_wait && thread_cache_.misses().contains(slot.id(), arguments)) return false;
  if (split_ == nullptr) {
    if (auto parts = parts_of(slot, arguments); !parts.empty()) {
      split_ = std::make_unique<Split>(op_, std::move(parts)).release();
    }
  }
  if (split_ != nullptr) {
    is_split_ = split_->find_kernels(may_wait);
    return is_split_;
  }
  using enum Engine::WaitPolicy;
  auto served = OpAccess::engine(op_)->serve(slot, arguments.to_guard(slot.name()),
                                             may_wait ? by_policy : none);
  if (!served) {
    if (OpAccess::engine(op_)->remembers_misses()) thread_cache_.misses().add(slot.id(), arguments);
    return false;
  }
  const auto stream = arguments.place_stream(served->call, device_of(served->call.guard));
  const std::uint64_t pinned =
      arguments.pinned_numbers(served->call, served->found.candidate->guard());
  adopt(thread_cache_.remember(served->op.id, arguments, pinned, served->launch_plan(stream)));
  was_hit_ = served->was_hit;
  return true;
}

std::span<const Invocation::Output> Invocation::outputs() const {
  return is_split_ ? split_->outputs : plan_->outputs();
}

std::size_t Invocation::new_output_count() const {
  return is_split_ ? split_->part_of_new_output.size() : plan_->new_output_count();
}

bool Invocation::can_fail() const {
  return is_split_ ? std::ranges::any_of(split_->calls, &Invocation::can_fail) : plan_->can_fail();
}

bool Invocation::is_long() const { return is_split_ || plan_->is_long(); }

void Invocation::run(std::span<void* const> memory, const Executor* executor) const {
  if (plan_ != nullptr && memory.size() == plan_->new_output_count()) [[likely]] {
    if (was_hit_) thread_cache_.count_hit();
    return plan_->run(Arguments(arguments_), memory, host_of(op_), executor);
  }
  if (!is_split_ || memory.size() != split_->part_of_new_output.size()) {
    throw Error("Invocation::run needs a prepared call, and an address for each new output");
  }
  split_->run(memory, executor);
}

Tensor Invocation::make_tensor(const Output& output) const {
  // The parts of a split call name no stream, so any part's plan will do.
  const LaunchPlan& plan = is_split_ ? *split_->calls.front().plan_ : *plan_;
  return plan.make_tensor(output, Arguments(arguments_), host_of(op_));
}

[[gnu::noinline]] std::vector<Tensor> Invocation::allocate_and_run() const {
  if (!is_ready()) throw Error("Invocation::allocate_and_run needs a prepared call");
  if (!is_split_) {
    if (was_hit_) thread_cache_.count_hit();
    return plan_->run_all(Arguments(arguments_), host_of(op_));
  }
  std::vector<Tensor> tensors;
  std::vector<void*> memory;
  for (const Output& output : outputs()) {
    tensors.push_back(make_tensor(output));
    if (output.is_new) memory.push_back(tensors.back().data());
  }
  run(memory);
  return tensors;
}

const std::string& Op::name() const { return slot_->name(); }

[[gnu::flatten]] Tensor Op::run(Span arguments) const {
  Invocation call(*this, arguments);
  call.prepare();
  const auto outputs = call.outputs();
  const bool is_new = !outputs.empty() && outputs.front().is_new;
  // Any new output but the first would be lost.
  if (outputs.empty() || call.new_output_count() > (is_new ? 1 : 0)) {
    refuse_one_result(*this, outputs.size());
  }
  Tensor first = call.make_tensor(outputs.front());
  void* const address = first.data();
  call.run({&address, call.new_output_count()});
  return first;
}

std::vector<Tensor> Op::run_for_all(Span arguments) const {
  Invocation call(*this, arguments);
  call.prepare();
  return call.allocate_and_run();
}

[[gnu::flatten]] void Op::run_into(Span arguments) const {
  const ThreadLookup lookup(*this, arguments);
  if (!lookup.try_run(arguments)) run_for_no_result(*this, arguments, lookup);
}

bool Op::is_ready(Span arguments) const { return Invocation(*this, arguments).try_prepare(); }

Explanation Op::make_explanation(Span arguments) const {
  return engine_->explain(*slot_, Arguments(arguments).to_guard(name()));
}

}  // namespace kernary
