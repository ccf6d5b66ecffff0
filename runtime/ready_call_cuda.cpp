// The half of ReadyCall that launches on a GPU.

#include <kernary/current_stream.h>

#include <cstring>

#include "cache/text.h"
#include "runtime/ready_call.h"

namespace kernary {
namespace {

/// The 4 KB of parameters that every driver allows.
constexpr std::size_t most_parameter_words = 512;

}  // namespace

bool ReadyCall::aim_at_gpu(Launch& launch, const Recipe::Launch& step, const Symbols& symbols,
                           const Code& code) {
  const auto& grid = std::get<Recipe::Grid>(step.geometry);
  const auto evaluate = [&](const Expr& expr) {
    const std::int64_t value = expr.evaluate(symbols);
    if (value < 0 || value > INT32_MAX) fail("{}: the call is too large for one CUDA grid", op_);
    return static_cast<unsigned>(value);
  };
  for (std::size_t axis = 0; axis < 3; ++axis) {
    launch.geometry.blocks.at(axis) = evaluate(grid.blocks.at(axis));
    launch.geometry.threads.at(axis) = evaluate(grid.threads.at(axis));
    if (launch.geometry.blocks.at(axis) == 0) return false;
  }
  launch.geometry.shared_bytes = evaluate(grid.shared_bytes);
  if (step.operands.size() + step.integers.size() > most_parameter_words) {
    fail("{}: the call has too many operands and dimensions for one CUDA launch", op_);
  }
  gpu_ = &cuda::gpu(result_.device());
  launch.function = code.cuda_function(*gpu_, step.function);
  return true;
}

void ReadyCall::launch_on_gpu(Values& values) const {
  check_overlaps(values);
  const CudaStream stream(current_stream(result_.device()));
  if (!errors_.empty()) {
    values[status] = std::bit_cast<std::int64_t>(gpu_->status_word(stream, op_, errors_));
  }
  for (const Launch& launch : launches_) {
    std::array<std::int64_t, most_parameter_words>
        parameters;  // Filled as far as the kernel reads.
    std::int64_t* next = parameters.data();
    for (const Wire& wire : launch.wires) {
      std::int64_t word = read(wire, values);
      if (wire.element_offset >= 0) {
        const char* element = std::bit_cast<const char*>(std::exchange(word, 0));
        std::memcpy(&word, element + wire.element_offset,
                    std::min<std::size_t>(wire.element_bytes, sizeof word));
      } else if (wire.kind == Wire::Kind::address && (word & (wire.element_bytes - 1)) != 0) {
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

}  // namespace kernary
