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
  if (capturing_ != nullptr) api().destroy_stream.unchecked(std::exchange(capturing_, {}));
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
  if (!is_built) nodes_.emplace_back();
  const Handle* previous = index > 0 ? &nodes_[index - 1].handle : nullptr;
  has_failed_ = kernel.gemm != nullptr ? !set_product(index, kernel, previous)
                                       : !set_kernel(index, kernel, previous);
  nodes_[index].words.assign(kernel.words.begin(), kernel.words.end());
}

bool Replay::set_kernel(std::size_t index, const Kernel& kernel, const Handle* previous) {
  Kernel::Parameters parameters;  // NOLINT(*-member-init)
  const auto& [blocks, threads, shared_bytes] = kernel.geometry;
  const KernelNode node{kernel.function, blocks, threads, shared_bytes, kernel.point(parameters)};
  Handle& handle = nodes_[index].handle;
  if (executable_ != nullptr) return api().update_kernel_node.unchecked(executable_, handle, &node);
  return api().add_kernel_node.unchecked(&handle, graph_, previous, index > 0 ? 1 : 0, &node);
}

// Only cuBLAS knows its kernels, so they are captured as a graph within this one.
bool Replay::set_product(std::size_t index, const Kernel& kernel, const Handle* previous) {
  const RelaxedCapture relaxed;
  if (capturing_ == nullptr && !api().create_stream.unchecked(&capturing_, stream_non_blocking))
    return false;
  if (!api().begin_capture.unchecked(capturing_, capture_relaxed)) return false;
  bool is_set = true;
  try {
    gpu_.launch(kernel, CudaStream::wrap(capturing_, 0));
  } catch (const Error&) {
    is_set = false;  // The plain launch that follows reports it.
  }
  Handle child = nullptr;
  if (!api().end_capture.unchecked(capturing_, &child)) return false;
  Handle& handle = nodes_[index].handle;
  is_set = is_set &&
           (executable_ != nullptr ? api().update_child_node.unchecked(executable_, handle, child)
                                   : api().add_child_node.unchecked(&handle, graph_, previous,
                                                                    index > 0 ? 1 : 0, child));
  api().destroy_graph.unchecked(child);
  return is_set;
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
