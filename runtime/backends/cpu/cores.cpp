#include "runtime/backends/cpu/cores.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <thread>

namespace kernary::cpu {

namespace {

bool read_numbers(const char* path, auto&... numbers) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());  // In the host's, a space may group digits.
  return static_cast<bool>((file >> ... >> numbers));
}

}  // namespace

int allowed_cores() {
  cpu_set_t mask;
  std::int64_t cores = ::sched_getaffinity(0, sizeof mask, &mask) == 0
                           ? CPU_COUNT(&mask)
                           : std::int64_t{std::thread::hardware_concurrency()};
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!read_numbers("/sys/fs/cgroup/cpu.max", quota, period)) {
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota);
    read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period);
  }
  if (quota > 0 && period > 0) cores = std::min(cores, (quota + period - 1) / period);
  return static_cast<int>(std::max<std::int64_t>(cores, 1));
}

}  // namespace kernary::cpu
