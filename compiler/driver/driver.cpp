#include "compiler/driver/driver.h"

#include "cache/base/text.h"
#include "compiler/driver/cuda_headers.h"
#include "compiler/driver/installation.h"
#include "compiler/driver/nvrtc_search.h"
#include "compiler/triton/compiler.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> llvm_libraries() {
#ifdef KERNARY_LLVM_LIBRARIES
  const auto paths = split(KERNARY_LLVM_LIBRARIES, ':');
  return {paths.begin(), paths.end()};
#else
  return {};
#endif
}

}  // namespace

Driver::Driver(WorkerLimit most_workers, Destination destination)
    : folder_(worker_folder()), most_workers_(std::move(most_workers)), destination_(destination) {}

CppCompiler::Parts Driver::llvm_parts() const {
  CppCompiler::Parts parts{folder_ / "kernary-llvm-worker", {}, DeviceType::cpu, ""};
  for (const fs::path& library : llvm_libraries()) {
    if (parts.libraries.emplace_back(find_shared_library(library)).empty()) {
      parts.missing = library.string() + " is missing. Install LLVM and Clang 19, or use a bundle.";
    }
  }
  return parts;
}

CppCompiler::Parts Driver::nvrtc_parts() const {
  CppCompiler::Parts parts{folder_ / "kernary-nvrtc-worker", {}, DeviceType::cuda, ""};
  const auto found_for = [&](std::optional<int> driver_version) {
    try {
      parts.libraries = find_nvrtc(driver_version);
      parts.missing.clear();
    } catch (const Error& error) {
      parts.missing = error.what();
    }
    return parts.missing.empty();
  };
  if (!found_for(cuda_driver_version()) && destination_ == Destination::any_machine) {
    found_for(std::nullopt);
  }
  return parts;
}

CppCompiler& Driver::compiler_for(DeviceType device) {
  if (device == DeviceType::cuda) {
    std::call_once(nvrtc_sought_, [&] { nvrtc_.emplace(nvrtc_parts(), most_workers()); });
    return *nvrtc_;
  }
  std::call_once(llvm_sought_, [&] { llvm_.emplace(llvm_parts(), most_workers()); });
  return *llvm_;
}

Compiler& Driver::compiler_for(DeviceType device, const Sources* sources) {
  if (sources != nullptr && sources->triton() != nullptr) return *sources->triton();
  CppCompiler& usual = compiler_for(device);
  if (device != DeviceType::cuda || sources == nullptr || !wants_cuda_headers(*sources))
    return usual;
  std::call_once(headers_sought_, [&] {
    CppCompiler::Parts parts = usual.parts();
    if (!parts.libraries.empty()) parts.cuda_headers = find_cuda_headers(parts.libraries.front());
    if (!parts.cuda_headers.empty()) nvrtc_with_headers_.emplace(std::move(parts), most_workers());
  });
  return nvrtc_with_headers_ ? *nvrtc_with_headers_ : usual;
}

}  // namespace kernary
