// The part of LaunchPlan that checks a call and runs it on the CPU.

#include <kernary/current_stream.h>

#include <algorithm>

#include "cache/base/text.h"
#include "cache/store/weights_file.h"
#include "runtime/backends/cpu/thread_pool.h"
#include "runtime/backends/cpu/workspace.h"
#include "runtime/backends/status.h"
#include "runtime/dispatch/launch_plan.h"
#include "runtime/jit/code.h"

namespace kernary {

void LaunchPlan::check(Arguments given) const {
  Values values(slot_count_);
  gather(given, values.all);
}

Tensor LaunchPlan::allocate(const Output& output, std::int64_t named_stream,
                            const Host& host) const {
  // Made current, so that the host's allocator can ask for it too.
  std::optional<StreamGuard> named;
  if (stream_position_) named.emplace(Stream(device_, named_stream));
  std::shared_ptr<void> memory = host.allocate(output.bytes, output.meta.device());
  return {TensorView(memory.get(), output.meta), std::move(memory)};
}

void LaunchPlan::launch_all(std::span<std::int64_t> values, std::span<void* const> memory,
                            const Host& host, const Executor* executor) const {
  if (!prepared_) return;
  std::size_t slot = slot_count_ - memory.size();
  auto address = memory.begin();
  for (const Output& output : outputs_) {
    if (!output.is_new) continue;
    if (*address == nullptr && output.bytes != 0) fail("{}: a new output has no memory", op_);
    values[slot++] = std::bit_cast<std::int64_t>(*address++);
  }
  const auto launch = gpu_ != nullptr ? &LaunchPlan::launch_on_gpu : &LaunchPlan::launch_on_cpu;
  // A GPU has its own copy. Checking again afterwards catches a write during the call.
  const MappedWeights* weights = gpu_ == nullptr ? prepared_->weights_owner.get() : nullptr;
  if (weights != nullptr) weights->require_unchanged();
  if (CallTimer::is_wanted()) {
    CallTimer timer(cpu_launches_.size() + gpu_launches_.size());
    (this->*launch)(values, host, executor, &timer);
    timer.report(op_);
  } else {
    (this->*launch)(values, host, executor, nullptr);
  }
  if (weights != nullptr) weights->require_unchanged();
}

void LaunchPlan::launch_on_cpu(std::span<std::int64_t> values, const Host& host,
                               const Executor* executor, CallTimer* timer) const {
  const cpu::Workspace scratch(workspace_bytes_);
  std::int32_t code = 0;
  std::int32_t trap = 0;
  values[workspace] = std::bit_cast<std::int64_t>(scratch.data());
  values[status] = std::bit_cast<std::int64_t>(&code);
  SmallBuffer<KernaryOperand, 1 + few_operands> buffer(1 + max_operands_);
  buffer.all[0].pointer = &trap;
  KernaryOperand* const operands = buffer.all.data() + 1;

  const bool has_threads = executor != nullptr && executor->parallel_for;
  cpu::ThreadGroup threads(has_threads ? executor->parallel_for : host.parallel_for(),
                           host.max_threads());
  for (const CpuLaunch& launch : cpu_launches_) {
    KernaryOperand* next = operands;
    for (const ArgBinding& binding : bindings_of(launch)) (next++)->integer = read(binding, values);
    const std::int64_t* integers = integers_.data() + launch.first_integer;
    if (launch.is_parallel()) {
      threads.run({launch.kernel, operands, integers, launch.units, launch.grain});
    } else {
      launch.kernel(operands, integers, 0, launch.units);
    }
    if (timer != nullptr) timer->lap(describe(launch, launch.units, launch.is_parallel()));
    // What follows a failed launch would read values that were never written.
    if (code != 0) raise_status(op_, prepared_->errors, std::max(launch.first_error, 0), code);
    if (trap != 0) raise_trap(trap);
  }
}

CallTimer::Launch LaunchPlan::describe(const Launch& launch, std::int64_t units,
                                       bool is_parallel) const {
  const PreparedRecipe::Step& step = prepared_->steps[launch.step];
  return {launch.step, step.function, step.code->key(), units, is_parallel};
}

void LaunchPlan::raise_trap(std::int32_t trap) const {
  if (trap > KERNARY_FAILED_ASSERTION) {
    fail(ErrorCode::bad_data, "{}: the assertion on line {} failed", op_,
         trap - KERNARY_FAILED_ASSERTION);
  }
  if (trap != KERNARY_DIVISION_BY_ZERO) raise_status(op_, {}, 0, trap);
  fail(ErrorCode::bad_data, "{}: integer division by zero", op_);
}

void LaunchPlan::refuse_address(Slot slot, std::int64_t address, std::uint32_t low_bits) const {
  if (address != 0) {
    fail("{}: a CUDA tensor's address must be a multiple of its {}-byte elements", op_,
         low_bits + 1);
  }
  const auto item = std::ranges::find(list_items_, slot, &ListItem::slot);
  const bool is_item = item != list_items_.end();
  fail("{}: {}argument {} has elements, but its data pointer is null", op_,
       is_item ? fmt::format("item {} of ", item->item) : "",
       (is_item ? item->position : slot) + 1);
}

void LaunchPlan::refuse_number(const RangeCheck& range, std::int64_t bits) const {
  const std::string allowed = range.is_within_bounds(bits)
                                  ? fmt::format("{} to {}", -range.limit, range.limit)
                                  : fmt::format("{} to {}", range.min, range.max);
  fail("{}: {} is {}, which overflows the dtype of the call: it must be from {}", op_, range.name,
       range.is_real ? fmt::to_string(std::bit_cast<double>(bits)) : fmt::to_string(bits), allowed);
}

void LaunchPlan::refuse_read_only(const std::string& name) const {
  fail("{}: {} is read-only: it was made from const or copied memory", op_, name);
}

}  // namespace kernary
