#include "runtime/backends/cuda/api.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "cache/base/environment.h"
#include "cache/base/text.h"

namespace kernary::cuda {
namespace {

using GetProcAddress = int (*)(const char*, void**, int, std::uint64_t, int*);

std::atomic<bool> is_started = false;
std::atomic<bool> forked = false;
[[maybe_unused]] const int notes_forks =
    ::pthread_atfork(nullptr, nullptr, [] { forked = is_started.load(); });

GetProcAddress open_driver() {
  const std::string name = environment("KERNARY_CUDA_DRIVER").value_or("libcuda.so.1");
  void* library = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorCode::device,
         "there is no CUDA driver ({}). Install NVIDIA's driver, or give this container the GPU.",
         ::dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread.
  }
  void* function = ::dlsym(library, "cuGetProcAddress_v2");
  if (function == nullptr)
    fail(ErrorCode::device, "the CUDA driver is older than CUDA 12.0. Upgrade it to 525 or later.");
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

ErrorCode code_for(int status) {
  if (status == out_of_memory) return ErrorCode::out_of_memory;
  // These are about an image.
  return status == 200 || status == 209 || status == 218 || status == 222 ? ErrorCode::load
                                                                          : ErrorCode::device;
}

Api start_driver() {
  is_started = true;  // First, since a child that is forked during the start could not finish it.
  try {
    const Api functions;
    functions.init(0);
    return functions;
  } catch (const Error&) {
    is_started = false;
    throw;
  }
}

}  // namespace

void* look_up(const char* name, int version) {
  static const GetProcAddress get = open_driver();
  void* address = nullptr;
  // A driver that lacks the function answers with success and a null pointer.
  return get(name, &address, version, 0, nullptr) == 0 ? address : nullptr;
}

void fail_with(std::string_view function, int status) {
  if (status == missing_function) {
    fail(ErrorCode::device, "the CUDA driver is too old: it has no {}. Upgrade it.", function);
  }
  const char* description = nullptr;
  Function<int, const char**>("cuGetErrorString", 6000).unchecked(status, &description);
  fail(code_for(status), "CUDA's {} failed: {} ({}).{}", function,
       description != nullptr ? description : "unknown error", status, remedy_for(status));
}

const Api& api() {
  if (is_forked()) {
    fail(
        ErrorCode::device,
        "CUDA cannot be used in a fork of a process that has used it. Start the process with spawn "
        "or exec.");
  }
  static const Api started = start_driver();
  return started;
}

bool is_forked() { return forked.load(std::memory_order_relaxed); }

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace kernary::cuda
