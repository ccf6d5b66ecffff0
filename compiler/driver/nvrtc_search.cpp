#include "compiler/driver/nvrtc_search.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "cache/base/environment.h"
#include "cache/base/text.h"
#include "compiler/driver/installation.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

/// What is in a folder with such a name, highest version first.
std::vector<fs::path> starting_with(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator item(folder, error); !error && item != fs::end(item);
       item.increment(error)) {
    if (item->path().filename().string().starts_with(prefix)) found.push_back(item->path());
  }
  std::ranges::sort(found, [](const fs::path& a, const fs::path& b) {
    return ::strverscmp(a.c_str(), b.c_str()) > 0;
  });
  return found;
}

/// An installed NVRTC. Its version is read from its files' names, since loading it takes a worker.
struct NvrtcFiles {
  std::vector<fs::path> libraries;
  std::optional<std::int64_t> major_version;
  std::optional<std::int64_t> minor_version;

  explicit NvrtcFiles(const fs::path& library) : libraries{library} {
    std::error_code ignored;
    const fs::path real = fs::canonical(library, ignored);
    read_version(library);
    read_version(real);
    if (!major_version) return;
    const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.{}", *major_version,
                                             minor_version ? std::to_string(*minor_version) : "");
    for (const fs::path& folder : {library.parent_path(), real.parent_path()}) {
      if (const auto found = starting_with(folder, builtins); !found.empty()) {
        read_version(libraries.emplace_back(found.front()));
        return;
      }
    }
  }

  /// From a name such as libnvrtc.so.12.8.93.
  void read_version(const fs::path& file) {
    const std::string name = file.filename();
    const std::size_t at = name.find(".so.");
    if (at == std::string::npos) return;
    const auto numbers = split(std::string_view(name).substr(at + 4), '.');
    if (!numbers.empty()) major_version = parse_integer(numbers[0]);
    if (numbers.size() > 1) minor_version = parse_integer(numbers[1]);
  }

  /// Why it will not do. Empty if it will, or if its name does not tell.
  [[nodiscard]] std::string defect(std::optional<int> driver_version) const {
    if (!major_version) return {};
    const std::string name =
        fmt::format("NVRTC {}{} ({})", *major_version,
                    minor_version ? fmt::format(".{}", *minor_version) : "", libraries[0].string());
    if (std::pair(*major_version, minor_version.value_or(99)) <
        std::pair<std::int64_t, std::int64_t>(oldest_nvrtc / 1000, oldest_nvrtc % 1000 / 10)) {
      return name + " is too old: Kernary needs NVRTC 12.3 or later.";
    }
    // A driver loads the CUBINs of every NVRTC of its own major version.
    if (!driver_version || *major_version <= *driver_version / 1000) return {};
    return fmt::format("{} makes code that this driver, which is for CUDA {}.{}, cannot load.",
                       name, *driver_version / 1000, *driver_version % 1000 / 10);
  }
};

}  // namespace

std::vector<fs::path> cuda_library_folders() {
  std::vector<fs::path> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto root = environment(variable))
      folders.insert(folders.end(), {*root + "/lib64", *root + "/lib"});
  }
  const auto add_packages_in = [&](const fs::path& site) {
    for (const fs::path& package : starting_with(site / "nvidia", "cu")) {
      folders.push_back(package / "lib");
    }
  };
  // Beside the Python package, whose environment need not have been activated.
  add_packages_in((worker_folder() / "../../..").lexically_normal());
  std::vector<fs::path> prefixes;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = environment(variable)) prefixes.emplace_back(*prefix);
  }
  prefixes.emplace_back("/usr/local/cuda");
  if (const auto home = environment("HOME")) prefixes.emplace_back(*home + "/.local");
  prefixes.insert(prefixes.end(), {"/usr/local", "/usr"});
  for (const fs::path& prefix : prefixes) {
    for (const fs::path& python : starting_with(prefix / "lib", "python3")) {
      for (const char* packages : {"site-packages", "dist-packages"}) {
        add_packages_in(python / packages);
      }
    }
    for (const char* name : {"lib64", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"}) {
      folders.push_back(prefix / name);
    }
  }
  return folders;
}

std::optional<int> cuda_driver_version() {
  const std::string name = environment("KERNARY_CUDA_DRIVER").value_or("libcuda.so.1");
  void* library = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);  // Never closed, as CUDA requires.
  if (library == nullptr) return std::nullopt;
  const auto look_up = reinterpret_cast<int (*)(const char*, void**, int, std::uint64_t, int*)>(
      ::dlsym(library, "cuGetProcAddress_v2"));
  void* function = nullptr;
  int version = 0;
  if (look_up == nullptr || look_up("cuDriverGetVersion", &function, 2020, 0, nullptr) != 0 ||
      function == nullptr || reinterpret_cast<int (*)(int*)>(function)(&version) != 0) {
    return std::nullopt;
  }
  return version;
}

std::vector<fs::path> find_nvrtc(std::optional<int> driver_version) {
  if (const auto named = environment("KERNARY_NVRTC")) {
    if (std::error_code ignored; !fs::is_regular_file(*named, ignored)) {
      fail<CompileError>("KERNARY_NVRTC is {}, which is not a file", *named);
    }
    const NvrtcFiles nvrtc(fs::absolute(*named));
    const std::string defect = nvrtc.defect(driver_version);
    if (!defect.empty()) fail<CompileError>("{} Set KERNARY_NVRTC to another.", defect);
    return nvrtc.libraries;
  }
  std::string first_defect;
  for (const fs::path& folder : cuda_library_folders()) {
    for (const fs::path& library : starting_with(folder, "libnvrtc.so.")) {
      const NvrtcFiles nvrtc(library);
      const std::string defect = nvrtc.defect(driver_version);
      if (defect.empty()) return nvrtc.libraries;
      if (first_defect.empty()) first_defect = defect;
    }
  }
  fail<CompileError>(
      "{} Install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc{}`, or set KERNARY_NVRTC to "
      "its library.",
      first_defect.empty() ? "NVRTC was not found." : first_defect,
      driver_version && *driver_version / 1000 == 12 ? "-cu12" : "");
}

}  // namespace kernary
