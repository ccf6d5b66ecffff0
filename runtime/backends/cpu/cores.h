#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace kernary::cpu {

/// The cores that this process may keep busy, by its affinity mask and its cgroups' quotas.
int allowed_cores();

/// The tightest CPU quota of the process's cgroup and its ancestors, in cores and rounded up.
/// `process` is its folder in /proc.
std::optional<std::int64_t> cgroup_quota(const std::filesystem::path& process);

}  // namespace kernary::cpu
