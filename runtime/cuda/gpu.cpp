#include "runtime/cuda/gpu.h"

#include <algorithm>

#include "cache/immortal.h"
#include "cache/text.h"
#include "runtime/cuda/compatibility.h"

namespace kernary::cuda {
namespace {

constexpr std::size_t status_word_count = 16384;
/// Freed memory up to this much stays in the pool, so that a synchronisation does not make the next
/// allocation go to the system.
constexpr std::uint64_t pool_bytes_kept = std::uint64_t{1} << 30;

/// Allows set-up calls while a graph is being captured. None of them is work on a stream.
class RelaxedCapture {
 public:
  RelaxedCapture() { api_.exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { api_.exchange_capture_mode.unchecked(&mode_); }

 private:
  const Api& api_ = api();
  int mode_ = capture_relaxed;
};

}  // namespace

Gpu::Scope::Scope(const Gpu& gpu) : api_(api()) {
  Handle current = nullptr;
  api_.current_context(&current);
  if (current == gpu.context_) return;
  api_.push_context(gpu.context_);
  pushed_ = true;
}

Gpu::Scope::~Scope() {
  Handle popped = nullptr;
  if (pushed_) api_.pop_context.unchecked(&popped);
}

Gpu::Gpu(int index) {
  const Api& driver = api();
  int device = 0;
  int major = 0;
  int minor = 0;
  std::array<char, 256> name{};
  driver.get_device(&device, index);
  driver.device_attribute(&major, attribute_major, device);
  driver.device_attribute(&minor, attribute_minor, device);
  driver.device_name(name.data(), name.size() - 1, device);
  driver.driver_version(&driver_version_);
  level_ = (10 * major) + minor;
  name_ = name.data();

  driver.retain_primary_context(&context_, device);
  const Scope scope(*this);
  const RelaxedCapture relaxed;
  const PoolProperties properties{.device = device};
  std::uint64_t kept = pool_bytes_kept;
  driver.create_pool(&pool_, &properties);
  driver.set_pool_attribute(pool_, pool_release_threshold, &kept);
  void* pinned = nullptr;
  driver.allocate_pinned(&pinned, status_word_count * sizeof(std::int32_t),
                         host_portable_and_mapped);
  const std::span words(static_cast<std::int32_t*>(pinned), status_word_count);
  std::ranges::fill(words, 0);
  status_words_.emplace(words);
}

Handle Gpu::function(const std::string& key, const std::string& image, const std::string& name) {
  const Scope scope(*this);
  const RelaxedCapture relaxed;
  const std::scoped_lock lock(mutex_);
  if (!modules_.contains(key)) {
    check_ptx_version(image, driver_version_);
    Handle module = nullptr;
    api().load_module(&module, image.c_str());
    modules_.emplace(key, module);
  }
  Handle function = nullptr;
  api().get_function(&function, modules_.at(key), name.c_str());
  return function;
}

void Gpu::launch(Handle function, const Geometry& geometry, void* parameters,
                 CudaStream stream) const {
  const Scope scope(*this);
  const auto& [blocks, threads, shared_bytes] = geometry;
  api().launch(function, blocks[0], blocks[1], blocks[2], threads[0], threads[1], threads[2],
               shared_bytes, stream.handle(), &parameters, nullptr);
}

std::shared_ptr<void> Gpu::allocate(std::size_t bytes, CudaStream stream) const {
  const Scope scope(*this);
  void* memory = nullptr;
  api().allocate(&memory, bytes, pool_, stream.handle());
  return {memory, [this, stream](void* block) {
            try {
              const Scope freeing(*this);
              api().release(block, stream.handle());
            } catch (const Error&) {  // NOLINT(bugprone-empty-catch): in a fork, or at exit.
            }
          }};
}

void Gpu::copy_to_device(void* to, const void* from, std::size_t bytes, CudaStream stream) const {
  const Scope scope(*this);
  api().copy_to_device(to, from, bytes, stream.handle());
}

void Gpu::copy_to_host(void* to, const void* from, std::size_t bytes, CudaStream stream) const {
  const Scope scope(*this);
  api().copy_to_host(to, from, bytes, stream.handle());
}

void Gpu::synchronize(std::optional<CudaStream> stream) {
  const Scope scope(*this);
  if (stream) {
    api().synchronize_stream(stream->handle());
  } else {
    api().synchronize_context();
  }
  status_words_->raise(stream ? std::optional(stream->id()) : std::nullopt);
}

int gpu_count() {
  int count = 0;
  api().device_count(&count);
  return count;
}

Gpu& gpu(Device device) {
  api();  // First, because in a fork the lock may be held for ever.
  static std::mutex mutex;
  static Immortal<std::map<int, Gpu>> opened;
  const std::scoped_lock lock(mutex);
  if (const auto known = opened.value.find(device.index); known != opened.value.end())
    return known->second;
  if (const int count = gpu_count(); device.index < 0 || device.index >= count) {
    fail("there is no {}: this process sees {} CUDA devices. Check CUDA_VISIBLE_DEVICES.",
         to_string(device), count);
  }
  return opened.value.try_emplace(device.index, device.index).first->second;
}

}  // namespace kernary::cuda
