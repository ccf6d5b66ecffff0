// The part of LaunchPlan that queues launches on a GPU.

#include <kernary/current_stream.h>

#include <algorithm>
#include <cstring>

#include "runtime/backends/cuda/streams.h"
#include "runtime/dispatch/launch_plan.h"

namespace kernary {

class LaunchPlan::GpuCall {
 public:
  GpuCall(const LaunchPlan& plan, std::span<std::int64_t> values,  // NOLINT(*-member-init)
          CudaStream stream)
      : plan_(plan),
        gpu_(*plan.gpu_),
        values_(values),
        stream_(stream),
        leases_(plan.prepared_->errors.size() + 1) {}

  void queue(CallTimer* timer) {
    // Asking costs a call to the driver, which a plain launch is spared.
    const bool may_matter = plan_.replay_ || plan_.gpu_weights_ || timer != nullptr;
    if (may_matter && cuda::is_capturing(stream_.handle())) {
      if (plan_.gpu_weights_) gpu_.keep_for_good(plan_.gpu_weights_);
    } else if (timer != nullptr) {
      return time_each(*timer);
    } else if (plan_.replay_ && try_replay(*plan_.replay_)) {
      return;
    }
    for (const GpuLaunch& launch : plan_.gpu_launches_) gpu_.launch(kernel_of(launch), stream_);
  }

 private:
  bool try_replay(cuda::Replay& replay) {
    const auto lock = replay.try_begin(stream_);
    if (!lock) return false;
    for (std::size_t i = 0; const GpuLaunch& launch : plan_.gpu_launches_) {
      replay.set(i++, kernel_of(launch));
    }
    return replay.launch(stream_);
  }

  void time_each(CallTimer& timer) {
    for (const GpuLaunch& launch : plan_.gpu_launches_) {
      const auto& [x, y, z] = launch.function.geometry.blocks;
      timer.add(plan_.describe(launch, std::int64_t{x} * y * z, true),
                gpu_.time(kernel_of(launch), stream_));
    }
  }

  /// Valid until the next.
  cuda::Kernel kernel_of(const GpuLaunch& launch) {
    if (launch.first_error >= 0) lease_status_word(launch.first_error);
    std::int64_t* next = words_.data();
    std::int64_t address_bits = 0;
    for (const ArgBinding& binding : plan_.bindings_of(launch)) {
      std::int64_t word = read(binding, values_);
      if (binding.kind == ArgBinding::Kind::element) {
        const auto* element = std::bit_cast<const char*>(std::exchange(word, 0));
        std::memcpy(&word, element, binding.element_bytes);
      } else if (binding.is_f32) {
        word = std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(word)));
      }
      if (binding.is_address) address_bits |= word;
      *next++ = word;
    }
    next = std::copy_n(plan_.integers_.data() + launch.first_integer, launch.integer_count, next);
    const bool is_unaligned = launch.unaligned.handle != nullptr && (address_bits & 15) != 0;
    const GpuFunction& function = is_unaligned ? launch.unaligned : launch.function;
    const std::span words = std::span(words_).first(function.words);
    std::fill(next, std::to_address(words.end()), 0);
    return {function.handle, function.geometry, words, launch.has_separate_parameters,
            launch.gemm.get()};
  }

  void lease_status_word(std::int32_t first_error) {
    Lease& lease = leases_.all[first_error];
    if (!lease)
      lease.emplace(gpu_.status_words(), stream_.handle(), *plan_.gpu_errors_, first_error);
    values_[status] = std::bit_cast<std::int64_t>(lease->address());
  }

  using Lease = std::optional<cuda::StatusWords::Lease>;

  const LaunchPlan& plan_;
  cuda::Gpu& gpu_;
  std::span<std::int64_t> values_;
  CudaStream stream_;
  std::array<std::int64_t, Recipe::Grid::most_words> words_;
  SmallBuffer<Lease, 16> leases_;  ///< By first error. They last until the whole call is queued.
};

void LaunchPlan::launch_on_gpu(std::span<std::int64_t> values, const Host& host,
                               const Executor* executor, CallTimer* timer) const {
  static const Executor none;
  const Executor& framework = executor != nullptr ? *executor : none;
  const CudaStream stream(stream_position_   ? Stream(device_, values[*stream_position_])
                          : framework.stream ? framework.stream(device_)
                                             : current_stream(device_));
  const StreamGuard current(stream);  // For the host's allocator.
  const cuda::Gpu::Scope scope(*gpu_);
  gpu_->status_words().raise(stream.handle());
  for (const AddressCheck& tensor : address_checks_) {
    gpu_->note_use(std::bit_cast<const void*>(values[tensor.slot]), stream);
  }
  std::shared_ptr<void> scratch = host.allocate(workspace_bytes_, device_, framework.allocator);
  values[workspace] = std::bit_cast<std::int64_t>(scratch.get());
  GpuCall(*this, values, stream).queue(timer);
  scratch.reset();
  gpu_->free_released(stream);
}

}  // namespace kernary
