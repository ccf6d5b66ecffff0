#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "runtime/backends/cuda/gpu.h"

namespace kernary::cuda {

/// Queues a call's launches as one CUDA graph once the call has repeated, which costs the host one
/// launch and spares the GPU the gaps between kernels. Only the kernels whose parameters have
/// changed since the last call are updated. The device's context must be current.
///
/// CUDA runs the launches of one graph in turn, even on different streams. So the graph serves one
/// stream, and calls on the others launch their kernels one by one.
class Replay {
 public:
  /// Fewer launches gain nothing.
  static constexpr std::size_t min_launches = 4;
  /// About how much memory the driver keeps for each launch.
  static constexpr std::size_t bytes_per_launch = 2048;

  explicit Replay(const Gpu& gpu) : gpu_(gpu) {}
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay();

  /// Counts a call on a stream that is not capturing. If the lock is held, the call is to be
  /// replayed: `set` each of its kernels in order, and then `launch`.
  std::unique_lock<std::mutex> try_begin(CudaStream stream);
  void set(std::size_t index, const Kernel& kernel);
  /// False if the driver refused any step. Then nothing is queued, and nothing is replayed again.
  [[nodiscard]] bool launch(CudaStream stream);

 private:
  struct Node {
    Handle handle;
    std::vector<std::int64_t> words;
  };

  void discard();
  bool set_kernel(std::size_t index, const Kernel& kernel, const Handle* previous);
  bool set_product(std::size_t index, const Kernel& kernel, const Handle* previous);

  const Gpu& gpu_;
  std::mutex mutex_;
  Handle capturing_ = nullptr;  ///< A stream on which nothing runs.
  Handle graph_ = nullptr;
  Handle executable_ = nullptr;
  std::vector<Node> nodes_;
  std::int64_t own_stream_ = 0;  ///< As `identity_of` gives it.
  std::int64_t last_stream_ = 0;
  std::int64_t calls_in_a_row_ = 0;
  bool has_failed_ = false;
};

}  // namespace kernary::cuda
