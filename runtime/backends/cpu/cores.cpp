#include "runtime/backends/cpu/cores.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "cache/base/text.h"

namespace kernary::cpu {
namespace {

namespace fs = std::filesystem;

bool read_numbers(const fs::path& path, auto&... numbers) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());  // In the host's, a space may group digits.
  return static_cast<bool>((file >> ... >> numbers));
}

/// Version 2 of cgroups has one file for it, and version 1 has two.
std::optional<std::int64_t> quota_in(const fs::path& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!read_numbers(folder / "cpu.max", quota, period)) {
    read_numbers(folder / "cpu.cfs_quota_us", quota);
    read_numbers(folder / "cpu.cfs_period_us", period);
  }
  return quota > 0 && period > 0 ? std::optional(((quota - 1) / period) + 1) : std::nullopt;
}

bool lists_cpu(std::string_view controllers) {
  return std::ranges::count(split(controllers, ','), "cpu") != 0;
}

/// The process's cgroup, from lines of the form "ID:CONTROLLERS:PATH".
fs::path own_cgroup(const fs::path& process, bool is_version_2) {
  std::ifstream file(process / "cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (is_version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return "/";
}

/// The mount table writes a space as \040.
fs::path unescaped(std::string_view field) {
  std::string text;
  for (std::size_t i = 0; i < field.size(); ++i) {
    if (field[i] == '\\' && i + 3 < field.size()) {
      const auto digit = [&](std::size_t place) { return field[i + place] - '0'; };
      text += static_cast<char>((64 * digit(1)) + (8 * digit(2)) + digit(3));
      i += 3;
    } else {
      text += field[i];
    }
  }
  return text;
}

/// The folders of the process's cgroup and its ancestors, as far up as they are mounted.
std::vector<fs::path> cgroup_folders(const fs::path& process) {
  std::vector<fs::path> folders;
  std::ifstream mounts(process / "mountinfo");
  // "ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS [TAGS] - TYPE SOURCE OPTIONS"
  for (std::string line; std::getline(mounts, line);) {
    const std::vector<std::string_view> fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 3) continue;
    const bool is_version_2 = dash[1] == "cgroup2";
    if (!is_version_2 && (dash[1] != "cgroup" || !lists_cpu(fields.back()))) continue;
    folders.push_back(unescaped(fields[4]));
    for (const fs::path& name :
         own_cgroup(process, is_version_2).lexically_relative(unescaped(fields[3]))) {
      if (name == "..") break;  // The cgroup is outside what is mounted.
      folders.push_back(folders.back() / name);
    }
  }
  // A sandbox may hide /proc.
  if (folders.empty()) return {"/sys/fs/cgroup", "/sys/fs/cgroup/cpu"};
  return folders;
}

}  // namespace

std::optional<std::int64_t> cgroup_quota(const fs::path& process) {
  std::optional<std::int64_t> tightest;
  for (const fs::path& folder : cgroup_folders(process)) {
    if (const auto quota = quota_in(folder)) tightest = std::min(*quota, tightest.value_or(*quota));
  }
  return tightest;
}

int allowed_cores() {
  cpu_set_t mask;
  const std::int64_t cores = ::sched_getaffinity(0, sizeof mask, &mask) == 0
                                 ? CPU_COUNT(&mask)
                                 : std::int64_t{std::thread::hardware_concurrency()};
  const std::int64_t allowed = std::min(cores, cgroup_quota("/proc/self").value_or(cores));
  return static_cast<int>(std::max<std::int64_t>(allowed, 1));
}

}  // namespace kernary::cpu
