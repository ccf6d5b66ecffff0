// The half of LaunchPlan that runs.

#include <kernary/current_stream.h>

#include <algorithm>
#include <cstring>

#include "cache/base/text.h"
#include "runtime/backends/cpu/thread_pool.h"
#include "runtime/backends/cpu/workspace.h"
#include "runtime/backends/status.h"
#include "runtime/dispatch/launch_plan.h"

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
  if (cpu_launches_.empty() && gpu_launches_.empty()) return;
  std::size_t slot = slot_count_ - memory.size();
  auto address = memory.begin();
  for (const Output& output : outputs_) {
    if (!output.is_new) continue;
    if (*address == nullptr && output.bytes != 0) fail("{}: a new output has no memory", op_);
    values[slot++] = std::bit_cast<std::int64_t>(*address++);
  }
  if (gpu_ != nullptr) return launch_on_gpu(values, host, executor);
  launch_on_cpu(values, host, executor);
}

void LaunchPlan::launch_on_cpu(std::span<std::int64_t> values, const Host& host,
                               const Executor* executor) const {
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
    // What follows a failed launch would read values that were never written.
    if (code != 0) raise_status(op_, errors_, std::max(launch.first_error, 0), code);
    if (trap != 0) raise_trap(trap);
  }
}

void LaunchPlan::launch_on_gpu(std::span<std::int64_t> values, const Host& host,
                               const Executor* executor) const {
  static const Executor none;
  const Executor& framework = executor != nullptr ? *executor : none;
  const CudaStream stream(stream_position_   ? Stream(device_, values[*stream_position_])
                          : framework.stream ? framework.stream(device_)
                                             : current_stream(device_));
  const StreamGuard current(stream);  // For the host's allocator.
  const cuda::Gpu::Scope scope(*gpu_);
  gpu_->status_words().raise(stream.handle());
  std::shared_ptr<void> scratch = host.allocate(workspace_bytes_, device_, framework.allocator);
  values[workspace] = std::bit_cast<std::int64_t>(scratch.get());
  for (const GpuLaunch& launch : gpu_launches_) {
    std::optional<cuda::StatusWords::Lease> word;
    if (launch.first_error >= 0) {
      word.emplace(gpu_->status_words(), stream.handle(), *gpu_errors_, launch.first_error);
      values[status] = std::bit_cast<std::int64_t>(word->address());
    }
    enqueue(launch, values, stream);
  }
  scratch.reset();
  gpu_->free_released(stream);
}

void LaunchPlan::enqueue(const GpuLaunch& launch, std::span<const std::int64_t> values,
                         CudaStream stream) const {
  std::array<std::int64_t, Recipe::Grid::most_words> words;  // NOLINT(*-member-init)
  std::int64_t* next = words.data();
  for (const ArgBinding& binding : bindings_of(launch)) {
    std::int64_t word = read(binding, values);
    if (binding.kind == ArgBinding::Kind::element) {
      const auto* element = std::bit_cast<const char*>(std::exchange(word, 0));
      std::memcpy(&word, element, binding.element_bytes);
    } else if (binding.is_f32) {
      word = std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(word)));
    }
    *next++ = word;
  }
  next = std::copy_n(integers_.data() + launch.first_integer, launch.integer_count, next);

  std::array<void*, Recipe::Grid::most_words> parameters;  // NOLINT(*-member-init)
  const std::ptrdiff_t count = launch.has_separate_parameters ? next - words.data() : 1;
  for (std::ptrdiff_t i = 0; i < count; ++i) parameters[i] = &words[i];
  gpu_->launch(launch.function, launch.geometry, parameters.data(), stream);
}

void LaunchPlan::raise_trap(std::int32_t trap) const {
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
