#include "runtime/backends/cuda/gpu.h"

#include <algorithm>

#include "cache/base/immortal.h"
#include "cache/base/text.h"
#include "runtime/backends/cuda/compatibility.h"
#include "runtime/backends/cuda/relaxed_capture.h"

namespace kernary::cuda {
namespace {

constexpr std::size_t status_word_count = 16384;
constexpr std::int64_t legacy_stream = 1;
constexpr std::int64_t per_thread_stream = 2;

/// One number for each real stream. Two handles mean the default one, and one means many.
std::int64_t identity_of(CudaStream stream) {
  static thread_local char this_thread = 0;
  if (stream.id() == per_thread_stream) return reinterpret_cast<std::intptr_t>(&this_thread);
  return stream.id() == legacy_stream ? 0 : stream.id();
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
  const Scope scope(*this);
  const RelaxedCapture relaxed;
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

void Gpu::allow_shared_memory(Handle function, unsigned bytes) {
  constexpr int most_dynamic_shared_bytes = 8;
  const Scope scope(*this);
  const std::scoped_lock lock(mutex_);
  // Only ever raised, because calls of other sizes share the function.
  unsigned& allowed = shared_allowed_[function];
  if (bytes <= allowed) return;
  if (!api().set_function_attribute.unchecked(function, most_dynamic_shared_bytes,
                                              static_cast<int>(bytes))) {
    fail("the {} cannot give a block {} bytes of shared memory", name_, bytes);
  }
  allowed = bytes;
}

void Gpu::launch(Handle function, const Geometry& geometry, void* parameters,
                 CudaStream stream) const {
  const Scope scope(*this);
  const auto& [blocks, threads, shared_bytes] = geometry;
  api().launch(function, blocks[0], blocks[1], blocks[2], threads[0], threads[1], threads[2],
               shared_bytes, stream.handle(), &parameters, nullptr);
}

std::shared_ptr<void> Gpu::allocate(std::size_t bytes, CudaStream stream) const {
  if (stream.id() == per_thread_stream) {
    fail("a new result on the per-thread stream could be freed on another thread's; pass out");
  }
  const Scope scope(*this);
  const MemoryPool::Block block = memory_.allocate(device_, bytes, stream.handle());
  return {block.address, [this, block](void*) {
            try {
              const Scope freeing(*this);
              memory_.release(block);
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
  status_words_->raise(stream ? std::optional(identity_of(*stream)) : std::nullopt);
}

std::int32_t* Gpu::status_word(CudaStream stream, const std::string& op,
                               const std::vector<std::string>& errors) {
  return status_words_->word_for(identity_of(stream), op, errors);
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
