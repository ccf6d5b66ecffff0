#include "runtime/backends/cuda/gpu.h"

#include "cache/base/immortal.h"
#include "cache/base/text.h"
#include "runtime/backends/cuda/compatibility.h"
#include "runtime/backends/cuda/streams.h"

namespace kernary::cuda {

namespace {

auto owned(Handle handle, const Function<Handle>& destroy) {
  const auto deleter = [&destroy](Handle it) { destroy.unchecked(it); };
  return std::unique_ptr<void, decltype(deleter)>(handle, deleter);
}

auto record_event(CudaStream stream, unsigned flags) {
  Handle handle = nullptr;
  api().create_event(&handle, flags);
  auto event = owned(handle, api().destroy_event);
  api().record_event(handle, stream.handle());
  return event;
}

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
  int major = 0;
  int minor = 0;
  std::array<char, 256> name{};
  driver.get_device(&device_, index);
  driver.device_attribute(&major, attribute_major, device_);
  driver.device_attribute(&minor, attribute_minor, device_);
  driver.device_name(name.data(), name.size() - 1, device_);
  driver.driver_version(&driver_version_);
  level_ = (10 * major) + minor;
  name_ = name.data();

  driver.retain_primary_context(&context_, device_);
  int has_pools = 0;
  driver.device_attribute(&has_pools, attribute_has_pools, device_);
  memory_.emplace(device_, has_pools != 0);
}

Handle Gpu::function(const std::string& key, std::string_view image, const std::string& name) {
  const Scope scope(*this);
  const RelaxedCapture relaxed;
  const std::scoped_lock lock(mutex_);
  if (!modules_.contains(key)) {
    const std::string terminated(image);
    check_ptx_version(terminated, driver_version_);
    Handle module = nullptr;
    api().load_module(&module, terminated.c_str());
    modules_.emplace(key, module);
  }
  Handle function = nullptr;
  api().get_function(&function, modules_.at(key), name.c_str());
  return function;
}

Cublas* Gpu::cublas() {
  const Scope scope(*this);
  const RelaxedCapture relaxed;
  const std::scoped_lock lock(mutex_);
  if (!cublas_) cublas_ = Cublas::open(driver_version_);
  return cublas_->get();
}

void Gpu::allow_shared_memory(Handle function, unsigned bytes) {
  constexpr int most_dynamic_shared_bytes = 8;
  const Scope scope(*this);
  const std::scoped_lock lock(mutex_);
  // Only ever raised, because calls of other sizes share the function.
  unsigned& allowed = shared_allowed_[function];
  if (bytes <= allowed) return;
  if (!api().set_function_attribute.unchecked(function, most_dynamic_shared_bytes,
                                              static_cast<int>(bytes))) {
    fail(ErrorCode::device, "the {} cannot give a block {} bytes of shared memory", name_, bytes);
  }
  allowed = bytes;
}

std::shared_ptr<const void> Gpu::weights(const std::string& key, std::span<const std::byte> bytes) {
  const Scope scope(*this);
  const RelaxedCapture relaxed;
  const std::scoped_lock lock(mutex_);
  if (auto known = weights_[key].lock()) return known;
  void* address = nullptr;
  api().allocate(&address, bytes.size());
  auto copy = owned(address, api().free);
  // A stream of its own, because the caller's may be capturing a graph.
  Handle handle = nullptr;
  api().create_stream(&handle, stream_non_blocking);
  const auto stream = owned(handle, api().destroy_stream);
  api().copy_to_device(address, bytes.data(), bytes.size(), handle);
  api().synchronize_stream(handle);
  std::shared_ptr<const void> shared(copy.release(), [this](void* unused) {
    try {
      const Scope freeing(*this);
      const RelaxedCapture allowed;
      if (api().synchronize_context.unchecked()) api().free.unchecked(unused);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): in a fork, or at exit.
    }
  });
  weights_[key] = shared;
  return shared;
}

void Gpu::keep_for_good(const std::shared_ptr<const void>& memory) {
  const std::scoped_lock lock(mutex_);
  kept_for_good_.insert(memory);
}

void Gpu::launch(const Kernel& kernel, CudaStream stream) const {
  const Scope scope(*this);
  if (kernel.gemm != nullptr) return cublas_.value()->multiply(*kernel.gemm, kernel.words, stream);
  const auto& [blocks, threads, shared_bytes] = kernel.geometry;
  Kernel::Parameters parameters;  // NOLINT(*-member-init)
  api().launch(kernel.function, blocks[0], blocks[1], blocks[2], threads[0], threads[1], threads[2],
               shared_bytes, stream.handle(), kernel.point(parameters), nullptr);
}

std::chrono::nanoseconds Gpu::time(const Kernel& kernel, CudaStream stream) const {
  const Scope scope(*this);
  const auto start = record_event(stream, 0);
  launch(kernel, stream);
  const auto end = record_event(stream, 0);
  float milliseconds = 0;
  api().synchronize_event(end.get());
  api().milliseconds_between(&milliseconds, start.get(), end.get());
  return std::chrono::round<std::chrono::nanoseconds>(
      std::chrono::duration<double, std::milli>(milliseconds));
}

std::shared_ptr<void> Gpu::allocate(std::size_t bytes, CudaStream stream) const {
  const Scope scope(*this);
  const MemoryPool::Block block = memory_->allocate(bytes, stream.handle());
  return {block.address, [this, block](void*) {
            try {
              const Scope freeing(*this);
              memory_->release(block);
            } catch (const Error&) {  // NOLINT(bugprone-empty-catch): in a fork, or at exit.
            }
          }};
}

void Gpu::free_released(CudaStream stream) const {
  if (!memory_->has_blocks_to_free()) return;
  const Scope scope(*this);
  memory_->free_released(stream.handle());
}

void Gpu::copy_to_device(void* to, const void* from, std::size_t bytes, CudaStream stream) const {
  const Scope scope(*this);
  api().copy_to_device(to, from, bytes, stream.handle());
}

void Gpu::copy_to_host(void* to, const void* from, std::size_t bytes, CudaStream stream) const {
  const Scope scope(*this);
  api().copy_to_host(to, from, bytes, stream.handle());
}

void Gpu::hold_back(CudaStream waiter, CudaStream stream) const {
  const Scope scope(*this);
  const auto event = record_event(stream, event_without_timing);
  const Scope waiters(gpu(waiter.device()));
  api().wait_for_event(waiter.handle(), event.get(), 0);
}

void Gpu::synchronize(std::optional<CudaStream> stream) {
  const Scope scope(*this);
  if (stream) free_released(*stream);
  status_words_.synchronize(stream ? std::optional(stream->handle()) : std::nullopt);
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
    fail(ErrorCode::device,
         "there is no {}: this process sees {} CUDA devices. Check CUDA_VISIBLE_DEVICES.",
         to_string(device), count);
  }
  return opened.value.try_emplace(device.index, device.index).first->second;
}

}  // namespace kernary::cuda
