#include "runtime/backends/cuda/replay.h"

#include <kernary/error.h>

#include <algorithm>
#include <utility>

#include "runtime/backends/cuda/streams.h"

namespace kernary::cuda {
namespace {

/// Building a graph costs as much as several calls, so shapes and streams that pass get none.
constexpr std::int64_t calls_before_building = 3;
constexpr std::int64_t calls_before_moving = 64;

}  // namespace

Replay::~Replay() {
  if (graph_ == nullptr) return;
  try {
    const Gpu::Scope scope(gpu_);
    discard();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): in a fork, or at exit.
  }
}

// The driver lets a graph that is running finish first.
void Replay::discard() {
  const RelaxedCapture relaxed;
  if (executable_ != nullptr) api().destroy_executable.unchecked(std::exchange(executable_, {}));
  if (graph_ != nullptr) api().destroy_graph.unchecked(std::exchange(graph_, {}));
  nodes_.clear();
}

std::unique_lock<std::mutex> Replay::try_begin(CudaStream stream) {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || has_failed_) return {};
  const std::int64_t identity = identity_of(stream.handle());
  calls_in_a_row_ = std::exchange(last_stream_, identity) == identity ? calls_in_a_row_ + 1 : 1;
  if (executable_ != nullptr && identity == own_stream_) return lock;
  if (calls_in_a_row_ < (executable_ != nullptr ? calls_before_moving : calls_before_building)) {
    return {};
  }
  discard();
  own_stream_ = identity;
  has_failed_ = !api().create_graph.unchecked(&graph_, 0);
  return lock;
}

void Replay::set(std::size_t index, const Kernel& kernel) {
  const bool is_built = executable_ != nullptr;
  if (has_failed_ || (is_built && std::ranges::equal(nodes_[index].words, kernel.words))) return;
  Kernel::Parameters parameters;  // NOLINT(*-member-init)
  const auto& [blocks, threads, shared_bytes] = kernel.geometry;
  const KernelNode node{kernel.function, blocks, threads, shared_bytes, kernel.point(parameters)};
  if (is_built) {
    has_failed_ = !api().update_kernel_node.unchecked(executable_, nodes_[index].handle, &node);
  } else {
    nodes_.emplace_back();
    const Handle* previous = index > 0 ? &nodes_[index - 1].handle : nullptr;
    has_failed_ = !api().add_kernel_node.unchecked(&nodes_[index].handle, graph_, previous,
                                                   index > 0 ? 1 : 0, &node);
  }
  nodes_[index].words.assign(kernel.words.begin(), kernel.words.end());
}

bool Replay::launch(CudaStream stream) {
  if (!has_failed_ && executable_ == nullptr) {
    const RelaxedCapture relaxed;
    has_failed_ = !api().instantiate_graph.unchecked(&executable_, graph_, 0);
  }
  has_failed_ = has_failed_ || !api().launch_graph.unchecked(executable_, stream.handle());
  if (has_failed_) discard();
  return !has_failed_;
}

}  // namespace kernary::cuda
