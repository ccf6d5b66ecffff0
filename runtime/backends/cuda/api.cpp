#include "runtime/backends/cuda/api.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "cache/base/environment.h"
#include "cache/base/text.h"

namespace kernary::cuda {
namespace {

using GetProcAddress = int (*)(const char*, void**, int, std::uint64_t, int*);

std::atomic<bool> forked = false;

GetProcAddress open_driver() {
  const std::string name = environment("KERNARY_CUDA_DRIVER").value_or("libcuda.so.1");
  void* library = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail("there is no CUDA driver ({}). Install NVIDIA's driver, or give this container the GPU.",
         ::dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread.
  }
  void* function = ::dlsym(library, "cuGetProcAddress_v2");
  if (function == nullptr)
    fail("the CUDA driver is older than CUDA 12.0. Upgrade it to 525 or later.");
  return reinterpret_cast<GetProcAddress>(function);
}

std::string_view remedy_for(int status) {
  switch (status) {
    case 2:  // Out of memory.
      return " Free some tensors, or use smaller ones.";
    case 3:  // Not initialised.
      return " CUDA cannot be used after a fork; start the process with spawn or exec.";
    case 100:  // No device.
      return " Check nvidia-smi and CUDA_VISIBLE_DEVICES.";
    case 200:  // Invalid image.
    case 209:  // No binary for the GPU.
    case 222:  // Unsupported PTX version.
      return " Upgrade the driver, or build the kernels with an older NVRTC.";
    case 400:  // Invalid handle.
      return " The stream may have been destroyed, or belong to another device.";
    case 700:  // Illegal address.
      return " Check that each tensor's memory is on its device, and is as large as its metadata "
             "says.";
    case 900:  // Not allowed during stream capture.
      return " Do this before or after capturing the graph.";
    default:
      return "";
  }
}

}  // namespace

void* look_up(const char* name, int version) {
  static const GetProcAddress get = open_driver();
  void* address = nullptr;
  // A driver that lacks the function answers with success and a null pointer.
  if (get(name, &address, version, 0, nullptr) != 0 || address == nullptr) {
    fail("the CUDA driver is too old: it has no {}. Upgrade it.", name);
  }
  return address;
}

void fail_with(std::string_view function, int status) {
  const char* description = nullptr;
  Function<int, const char**>("cuGetErrorString", 6000).unchecked(status, &description);
  fail("CUDA's {} failed: {} ({}).{}", function,
       description != nullptr ? description : "unknown error", status, remedy_for(status));
}

const Api& api() {
  if (is_forked()) {
    fail(
        "CUDA cannot be used in a fork of a process that has used it. Start the process with spawn "
        "or exec.");
  }
  static const Api started = [] {
    const Api functions;
    functions.init(0);
    ::pthread_atfork(nullptr, nullptr, [] { forked = true; });
    return functions;
  }();
  return started;
}

bool is_forked() { return forked.load(std::memory_order_relaxed); }

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace kernary::cuda
