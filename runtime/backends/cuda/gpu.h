#pragma once

#include <kernary/stream.h>

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "cache/recipe/recipe.h"
#include "cache/types/target.h"
#include "runtime/backends/cuda/api.h"
#include "runtime/backends/cuda/cublas.h"
#include "runtime/backends/cuda/memory_pool.h"
#include "runtime/backends/cuda/status_words.h"

namespace kernary::cuda {

struct Geometry {
  std::array<unsigned, 3> blocks;
  std::array<unsigned, 3> threads;
  unsigned shared_bytes;
};

/// One launch of a function, or one call of cuBLAS.
struct Kernel {
  using Parameters = std::array<void*, Recipe::Grid::most_words>;

  Handle function;
  Geometry geometry;
  std::span<std::int64_t> words;
  bool has_separate_parameters = false;  ///< One in each word. Otherwise they are one struct.
  const Gemm* gemm = nullptr;            ///< In place of `function`. The words are its addresses.

  /// The addresses of the parameters, as the driver takes them.
  void** point(Parameters& parameters) const {
    parameters[0] = words.data();
    for (std::size_t i = 1; has_separate_parameters && i < words.size(); ++i) {
      parameters[i] = &words[i];
    }
    return parameters.data();
  }
};

/// One device, in the primary context that PyTorch and the CUDA runtime also use. Safe to share.
///
/// Neither it nor its modules are ever released: graphs may hold its kernels, and the driver cannot
/// be called from static destructors.
class Gpu {
 public:
  explicit Gpu(int index);

  [[nodiscard]] const std::string& name() const { return name_; }
  /// The CUBIN target that is made for it.
  [[nodiscard]] Target target() const { return Target::parse("sm_" + std::to_string(level_)); }
  [[nodiscard]] int level() const { return level_; }
  [[nodiscard]] int driver_version() const { return driver_version_; }

  /// Loads the artifact of this key, unless it is loaded.
  Handle function(const std::string& key, std::string_view image, const std::string& name);
  /// Loads it on first use. Null if there is none.
  Cublas* cublas();
  /// Lets a function have this much dynamic shared memory, or throws if the device lacks it.
  void allow_shared_memory(Handle function, unsigned bytes);
  /// The one copy of the weights with this key. Releasing it waits for the device.
  std::shared_ptr<const void> weights(const std::string& key, std::span<const std::byte> bytes);
  /// For memory that the caller's own graph uses, since that may be replayed at any time.
  void keep_for_good(const std::shared_ptr<const void>& memory);
  /// Never waits.
  void launch(const Kernel& kernel, CudaStream stream) const;
  /// Launches the kernel, and waits for it.
  [[nodiscard]] std::chrono::nanoseconds time(const Kernel& kernel, CudaStream stream) const;
  /// Valid in the order of the stream. It may outlive the stream.
  [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes, CudaStream stream) const;
  /// Keeps the allocation at this address, if it is one, valid for what the stream is given next.
  void note_use(const void* address, CudaStream stream) const {
    memory_->note_use(address, stream.handle());
  }
  /// Frees, in the stream's order, what was allocated on it and has since been released.
  void free_released(CudaStream stream) const;
  void copy_to_device(void* to, const void* from, std::size_t bytes, CudaStream stream) const;
  void copy_to_host(void* to, const void* from, std::size_t bytes, CudaStream stream) const;
  /// Makes `waiter`, which may be of another device, wait for what is queued on `stream`.
  void hold_back(CudaStream waiter, CudaStream stream) const;
  /// No stream means all. Throws if a kernel has reported bad data.
  void synchronize(std::optional<CudaStream> stream);

  StatusWords& status_words() { return status_words_; }

  /// Makes the device's context the thread's current one for a while, and then puts back the last.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Api& api_;
    bool pushed_ = false;
  };

 private:
  int device_ = 0;
  int level_ = 0;
  int driver_version_ = 0;
  std::string name_;
  Handle context_ = nullptr;
  mutable std::optional<MemoryPool> memory_;
  StatusWords status_words_;
  std::mutex mutex_;
  std::map<std::string, Handle> modules_;
  std::map<std::string, std::weak_ptr<const void>> weights_;
  std::set<std::shared_ptr<const void>> kept_for_good_;
  std::map<Handle, unsigned> shared_allowed_;
  std::optional<std::unique_ptr<Cublas>> cublas_;
};

int gpu_count();
/// Throws with the cause and the remedy if there is no such device.
Gpu& gpu(Device device);

}  // namespace kernary::cuda
