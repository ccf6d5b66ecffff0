#include "compiler/driver/cuda_headers.h"

#include <algorithm>
#include <array>
#include <set>

#include "cache/base/files.h"
#include "cache/base/hash.h"

namespace kernary {

namespace fs = std::filesystem;

std::vector<fs::path> find_cuda_headers(const fs::path& nvrtc) {
  // The toolkit and pip's packages for CUDA 13; pip's for CUDA 12; conda; and Debian.
  constexpr std::array places = {"../include",
                                 "../../cuda_runtime/include",
                                 "../../cuda_cccl/include",
                                 "../../cuda_nvcc/include",
                                 "../../curand/include",
                                 "../targets/x86_64-linux/include",
                                 "../targets/sbsa-linux/include",
                                 "../../include"};
  std::vector<fs::path> folders;
  std::error_code ignored;
  const auto has = [&](const char* header) {
    return std::ranges::any_of(
        folders, [&](const fs::path& each) { return fs::exists(each / header, ignored); });
  };
  for (const char* place : places) {
    const fs::path folder = fs::canonical(nvrtc.parent_path() / place, ignored);
    if (folder.empty() || (place == places.back() && has("cuda_fp16.h"))) continue;
    for (const fs::path& each : {folder, folder / "cccl"}) {
      if (fs::is_directory(each, ignored) && std::ranges::count(folders, each) == 0)
        folders.push_back(each);
    }
  }
  return has("cuda_fp16.h") && has("nv/target") ? folders : std::vector<fs::path>();
}

std::string digest_of_cuda_headers(const fs::path& folder) {
  // The folder may be /usr/include.
  constexpr auto prefixes = std::to_array<std::string_view>({"builtin_types",
                                                             "channel_",
                                                             "common_functions",
                                                             "cooperative_groups",
                                                             "crt",
                                                             "cuComplex",
                                                             "cub",
                                                             "cuda",
                                                             "curand",
                                                             "device_",
                                                             "driver_",
                                                             "host_",
                                                             "library_types",
                                                             "math_",
                                                             "mma",
                                                             "nv",
                                                             "sm_",
                                                             "surface_",
                                                             "texture_",
                                                             "thrust",
                                                             "vector_"});
  std::set<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator item(folder, error); !error && item != fs::end(item);
       item.increment(error)) {
    const std::string name = item->path().filename();
    const auto starts = [&](std::string_view prefix) { return name.starts_with(prefix); };
    if (item.depth() == 0 && (std::ranges::none_of(prefixes, starts) || starts("cublas"))) {
      item.disable_recursion_pending();
    } else if (std::error_code ignored; item->is_regular_file(ignored)) {
      files.insert(item->path());
    }
  }
  Hasher hasher;
  for (const fs::path& file : files) {
    hasher.add(file.native().substr(folder.native().size()));
    hasher.add(Hasher().add(read_file(file)).checksum());
  }
  return hasher.digest();
}

}  // namespace kernary
