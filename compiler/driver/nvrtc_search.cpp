#include "compiler/driver/nvrtc_search.h"

#include <algorithm>
#include <optional>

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
  std::ranges::sort(found, std::greater());
  return found;
}

std::vector<fs::path> folders_to_search() {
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

fs::path find_library() {
  if (const auto named = environment("KERNARY_NVRTC")) {
    std::error_code ignored;
    if (!fs::is_regular_file(*named, ignored))
      fail("KERNARY_NVRTC is {}, which is not a file", *named);
    return fs::absolute(*named);
  }
  for (const fs::path& folder : folders_to_search()) {
    if (const auto found = starting_with(folder, "libnvrtc.so."); !found.empty())
      return found.front();
  }
  fail(
      "NVRTC was not found. Install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc`, or set "
      "KERNARY_NVRTC to its library.");
}

}  // namespace

std::vector<fs::path> find_nvrtc() {
  std::vector<fs::path> libraries = {find_library()};
  const auto builtins = starting_with(libraries.front().parent_path(), "libnvrtc-builtins.so.");
  if (!builtins.empty()) libraries.push_back(builtins.front());
  return libraries;
}

}  // namespace kernary
