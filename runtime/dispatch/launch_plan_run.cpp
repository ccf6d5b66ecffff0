// The half of LaunchPlan that runs.

#include <kernary/current_stream.h>

#include <algorithm>
#include <cstring>

#include "cache/base/text.h"
#include "compiler/plan/plan.h"
#include "runtime/dispatch/launch_plan.h"
#include "runtime/dispatch/status.h"

namespace kernary {

Tensor LaunchPlan::run_for_first(std::span<std::int64_t> values, const Host& host) const {
  if (results_.size() > 1 && results_[1].is_new) {
    refuse_one_result(std::to_string(results_.size()));
  }
  std::shared_ptr<void> memory;
  execute(values, {&memory, 1}, host);
  const Result& first = results_.front();
  return {TensorView(std::bit_cast<void*>(values[first.slot]), first.meta), std::move(memory)};
}

std::vector<Tensor> LaunchPlan::run_for_all(std::span<std::int64_t> values,
                                            const Host& host) const {
  std::vector<std::shared_ptr<void>> memory(results_.size());
  execute(values, memory, host);
  std::vector<Tensor> tensors;
  tensors.reserve(results_.size());
  for (const Result& result : results_) {
    tensors.emplace_back(TensorView(std::bit_cast<void*>(values[result.slot]), result.meta),
                         std::move(memory[tensors.size()]));
  }
  return tensors;
}

void LaunchPlan::execute(std::span<std::int64_t> values, std::span<std::shared_ptr<void>> memory,
                         const Host& host) const {
  check(values);
  const Device device = results_.front().meta.device();
  // Made current, so that the host's allocator can ask for it too.
  std::optional<StreamGuard> named;
  if (stream_position_) named.emplace(Stream(device, values[*stream_position_]));
  for (std::size_t i = 0; i < memory.size(); ++i) {
    if (!results_[i].is_new) continue;
    memory[i] = host.allocate(results_[i].bytes, device);
    values[results_[i].slot] = std::bit_cast<std::int64_t>(memory[i].get());
  }
  const std::shared_ptr<void> scratch = host.allocate(workspace_bytes_, device);
  values[workspace] = std::bit_cast<std::int64_t>(scratch.get());
  launch(values, host);
}

void LaunchPlan::run_in(Arguments given, std::span<void* const> memory, const Host& host) const {
  Values values(slot_count_);
  gather(given, values.all);
  check(values.all);
  auto next = memory.begin();
  for (const Result& result : results_) {
    if (result.is_new) values.all[result.slot] = std::bit_cast<std::int64_t>(*next++);
  }
  values.all[workspace] = workspace_bytes_ != 0 ? std::bit_cast<std::int64_t>(*next) : 0;
  launch(values.all, host);
}

void LaunchPlan::check(std::span<const std::int64_t> values) const {
  for (const RangeCheck& each : range_checks_) {
    try {
      check_range(each.operand, values[each.from]);
    } catch (const Error& error) {
      fail("{}: {}", op_, error.what());
    }
  }
  overlaps_.check(values);
}

void LaunchPlan::launch(std::span<std::int64_t> values, const Host& host) const {
  if (gpu_ != nullptr) return launch_on_gpu(values);
  std::int32_t code = 0;
  values[status] = std::bit_cast<std::int64_t>(&code);
  launch_on_cpu(values, SmallBuffer<KernaryOperand, few_operands>(most_operands_).all.data(), host);
  raise_status(op_, errors_, code);
}

void LaunchPlan::launch_on_gpu(std::span<std::int64_t> values) const {
  const CudaStream stream(current_stream(results_.front().meta.device()));
  if (!errors_.empty()) {
    values[status] = std::bit_cast<std::int64_t>(gpu_->status_word(stream, op_, errors_));
  }
  for (const GpuLaunch& launch : gpu_launches_) {
    std::array<std::int64_t, Recipe::Grid::most_words> parameters;  // NOLINT(*-member-init)
    std::int64_t* next = parameters.data();
    for (const ArgBinding& wire : launch.wires) {
      std::int64_t word = read(wire, values);
      if (wire.element_offset >= 0) {
        const char* element = std::bit_cast<const char*>(std::exchange(word, 0));
        std::memcpy(&word, element + wire.element_offset,
                    std::min<std::size_t>(wire.element_bytes, sizeof word));
      } else if (wire.kind == ArgBinding::Kind::address && (word & (wire.element_bytes - 1)) != 0) {
        // The fault would cost the process its context.
        fail("{}: a CUDA tensor's address must be a multiple of its {}-byte elements", op_,
             wire.element_bytes);
      }
      *next++ = word;
    }
    std::ranges::copy(launch.integers, next);
    gpu_->launch(launch.function, launch.geometry, parameters.data(), stream);
  }
}

void LaunchPlan::refuse_one_result(const std::string& how_many) const {
  fail("{}: the call has {} outputs; get them with Op::run_all, or give out", op_, how_many);
}

void LaunchPlan::refuse_null(Slot slot) const {
  const auto item = std::ranges::find(list_items_, slot, &ListItem::slot);
  const bool is_item = item != list_items_.end();
  fail("{}: {}argument {} has elements, but its data pointer is null", op_,
       is_item ? fmt::format("item {} of ", item->item) : "",
       (is_item ? item->position : slot) + 1);
}

void LaunchPlan::refuse_read_only(const std::string& name) const {
  fail("{}: {} is read-only: it was made from const or copied memory", op_, name);
}

}  // namespace kernary
