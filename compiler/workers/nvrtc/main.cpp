// The program that compiles CUDA kernels. compiler/driver/protocol.h says how it is spoken to.
// Its arguments are NVRTC's library and, if there is one, its library of built-ins. Any that
// start with -I name the folders of NVIDIA's headers.

#include <dlfcn.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <span>

#include "cache/base/text.h"
#include "cache/types/target.h"
#include "compiler/driver/nvrtc_search.h"
#include "compiler/workers/nvrtc/globals.h"
#include "compiler/workers/serve.h"

namespace kernary {
namespace {

class Nvrtc {
 public:
  explicit Nvrtc(std::span<char*> arguments) {
    std::vector<const char*> libraries;
    for (const char* word : arguments)
      (std::string_view(word).starts_with("-I") ? include_options_ : libraries).push_back(word);
    if (libraries.empty()) fail("the worker was given no NVRTC library");
    // Last first: NVRTC finds its built-ins only if they are loaded already.
    for (std::size_t i = libraries.size(); i-- > 0;) {
      library_ = ::dlopen(libraries[i], RTLD_NOW | RTLD_GLOBAL);
      // NOLINTNEXTLINE(concurrency-mt-unsafe): only this thread loads libraries.
      if (library_ == nullptr) fail("cannot load NVRTC: {}", ::dlerror());
    }
    call("nvrtcVersion", &major_, &minor_);
    if ((1000 * major_) + (10 * minor_) < oldest_nvrtc) {
      fail("NVRTC {}.{} is too old: Kernary needs NVRTC 12.3 or later", major_, minor_);
    }
    int count = 0;
    call("nvrtcGetNumSupportedArchs", &count);
    levels_.resize(count);
    call("nvrtcGetSupportedArchs", levels_.data());
  }

  std::string compile(const protocol::Message& request) const {
    const Target target = Target::parse(request.at(1));
    if (std::ranges::count(levels_, target.level()) == 0) {
      fail(
          "NVRTC {}.{} does not know the architecture {}; it has {}. Use one of those, or another "
          "NVRTC.",
          major_, minor_, target.name(), fmt::join(levels_, ", "));
    }
    const std::string source =
        fmt::format("{}\n#line 1 \"{}\"\n{}", request.at(3), protocol::main_path, request[2]);
    std::vector<const char*> paths;
    std::vector<const char*> contents;
    for (std::size_t i = 4; i + 1 < request.size(); i += 2) {
      paths.push_back(request[i].c_str());
      contents.push_back(request[i + 1].c_str());
    }
    void* program = nullptr;
    call("nvrtcCreateProgram", &program, source.c_str(), protocol::main_path,
         static_cast<int>(paths.size()), contents.data(), paths.data());
    const auto destroy = [this](void** handle) { try_call("nvrtcDestroyProgram", handle); };
    const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);

    const std::vector<std::string> options = options_for(target);
    std::vector<const char*> words(options.size());
    std::ranges::transform(options, words.begin(),
                           [](const std::string& each) { return each.c_str(); });
    if (try_call("nvrtcCompileProgram", program, static_cast<int>(words.size()), words.data()) !=
        0) {
      fail("{}", unless_unsound(text_of("nvrtcGetProgramLog", program)));
    }
    std::string ptx = text_of("nvrtcGetPTX", program);
    if (writes_a_global(ptx)) {
      fail("a kernel cannot have mutable global or static variables; pass the state as a tensor");
    }
    if (ptx.find("%envreg") != std::string::npos) {
      fail(
          "synchronising a whole grid needs a cooperative launch, which Kernary does not make; "
          "give the op two launches");
    }
    return target.family() == Target::Family::ptx ? unless_unsound(std::move(ptx))
                                                  : fetch("nvrtcGetCUBIN", program);
  }

 private:
  /// The marker is named in the assembler's complaint, or in PTX, which is linked only when loaded.
  static std::string unless_unsound(std::string text) {
    if (text.find(protocol::unsound_row_marker) != std::string::npos) throw UnsoundRowBody();
    return text;
  }

  [[nodiscard]] std::vector<std::string> options_for(Target target) const {
    // As on the CPU: nothing is fused unless the source asks, and no file on disk is read but
    // the headers that the driver has hashed.
    std::vector<std::string> options = {"--gpu-architecture=" + target.name(), "--std=c++20",
                                        "--device-as-default-execution-space", "--fmad=false",
                                        "--disable-warnings"};
    const int version = (100 * major_) + minor_;
    options.insert(options.end(), include_options_.begin(), include_options_.end());
    if (include_options_.empty()) options.emplace_back("--no-source-include");
    if (version >= 1204 && include_options_.empty()) options.emplace_back("--minimal");
    if (version >= 1209) options.emplace_back("--no-cache");
    return options;
  }

  template <class... Arguments>
  int try_call(const std::string& name, Arguments... arguments) const {
    void* function = ::dlsym(library_, name.c_str());
    if (function == nullptr) fail("this NVRTC has no {}; Kernary needs NVRTC 12.3 or later", name);
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  template <class... Arguments>
  void call(const std::string& name, Arguments... arguments) const {
    if (const int status = try_call(name, arguments...); status != 0)
      fail("{} failed with status {}", name, status);
  }

  [[nodiscard]] std::string fetch(const std::string& getter, void* program) const {
    std::size_t size = 0;
    call(getter + "Size", program, &size);
    std::string bytes(size, '\0');
    call(getter, program, bytes.data());
    return bytes;
  }

  [[nodiscard]] std::string text_of(const std::string& getter, void* program) const {
    const std::string bytes = fetch(getter, program);
    return bytes.substr(0, bytes.find('\0'));
  }

  std::vector<const char*> include_options_;
  void* library_ = nullptr;
  int major_ = 0;
  int minor_ = 0;
  std::vector<int> levels_;
};

}  // namespace
}  // namespace kernary

int main(int count, char** words) {
  std::optional<kernary::Nvrtc> nvrtc;
  return kernary::serve([&](const kernary::protocol::Message& request) {
    if (!nvrtc) nvrtc.emplace(std::span(words, count).subspan(1));
    return nvrtc->compile(request);
  });
}
