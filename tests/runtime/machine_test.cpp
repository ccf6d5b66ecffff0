// How the CPU backend fits the limits that its process runs under.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <fstream>

#include "runtime/backends/cpu/cores.h"
#include "runtime/backends/cpu/image.h"
#include "runtime/dispatch/host.h"
#include "tests/runtime/host_code.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Machine : public Sandbox {
 protected:
  static void put(const fs::path& path, const std::string& content) {
    fs::create_directories(path.parent_path());
    write(path, content);
  }

  /// The exit status of a child that runs the function.
  static int in_child(const std::function<int()>& work) {
    const pid_t child = ::fork();
    if (child == 0) ::_exit(work());
    int status = -1;
    ::waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
};

TEST_F(Machine, TheTightestQuotaOfAnyAncestorCounts) {
  put("proc/mountinfo", "30 1 0:26 / c\\040g rw shared:4 - cgroup2 cgroup2 rw\n");
  put("proc/cgroup", "0::/slice/a:b.service/worker\n");
  put("c g/slice/a:b.service/worker/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu::cgroup_quota("proc"), std::nullopt);
  put("c g/slice/a:b.service/cpu.max", "800000 100000\n");
  put("c g/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(cpu::cgroup_quota("proc"), 8);
  put("c g/slice/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu::cgroup_quota("proc"), 3);
}

TEST_F(Machine, Version1OfCgroupsMayBeMountedFromBelowItsRoot) {
  put("proc/mountinfo",
      "1 1 0:1 /docker/x set rw - cgroup cgroup rw,cpuset\n"
      "2 1 0:2 /docker/x cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
  put("proc/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/x/job\n0::/\n");
  for (const auto& [folder, quota] :
       {std::pair("cpu", "400"), {"cpu/job", "200"}, {"set", "100"}}) {
    put(fs::path(folder) / "cpu.cfs_quota_us", quota);
    put(fs::path(folder) / "cpu.cfs_period_us", "100");
  }
  EXPECT_EQ(cpu::cgroup_quota("proc"), 2);
  put("cpu/job/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(cpu::cgroup_quota("proc"), 4);
}

TEST_F(Machine, OpenMpsThreadCountAppliesUnlessKernaryIsGivenOne) {
  const auto threads = [](int asked) { return Host({.threads = asked}).max_threads(); };
  set_env("OMP_NUM_THREADS", "3,2");
  EXPECT_EQ(threads(0), 3);
  EXPECT_EQ(threads(8), 8);
  set_env("OMP_NUM_THREADS", "some");
  EXPECT_EQ(threads(0), INT32_MAX);
  set_env("OMP_NUM_THREADS", "1");
  set_env("KERNARY_NUM_THREADS", "5");
  EXPECT_EQ(threads(0), 5);
}

template <std::int64_t value>
void store_constant(const KernaryOperand* operands, const std::int64_t* /*integers*/,
                    std::int64_t /*begin*/, std::int64_t /*end*/) {
  *static_cast<std::int64_t*>(operands->pointer) = value;
}

std::int64_t result_of(const cpu::Image& image) {
  std::int64_t result = 0;
  const KernaryOperand operand{&result};
  image.function("k")(&operand, nullptr, 0, 1);
  return result;
}

TEST_F(Machine, ManyKernelsLoadWhereMemoryCannotBecomeExecutable) {
  constexpr int unsupported = 77;
  const auto mappings_and_files = [] {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n') +
           std::distance(fs::directory_iterator("/proc/self/fd"), {});
  };
  const int status = in_child([&] {
    constexpr int set_mdwe = 65;
    constexpr unsigned long refuse_exec_gain = 1;
    if (::prctl(set_mdwe, refuse_exec_gain, 0UL, 0UL, 0UL) != 0) return unsupported;
    const auto before = mappings_and_files();
    std::deque<cpu::Image> images;
    while (images.size() < 3000) images.emplace_back(image_that_calls(store_constant<1>));
    if (mappings_and_files() > before + 100) return 1;

    // The child's kernel must not take the place of one that its parent has loaded since the fork.
    std::array<int, 2> turn{};
    char byte = 0;
    if (::pipe(turn.data()) != 0) return 2;
    const pid_t child = ::fork();
    if (child == 0) {
      const bool is_turn = ::read(turn[0], &byte, 1) == 1;
      ::_exit(is_turn && result_of(cpu::Image(image_that_calls(store_constant<3>))) == 3 ? 0 : 1);
    }
    const cpu::Image parents(image_that_calls(store_constant<2>));
    int childs = -1;
    if (::write(turn[1], &byte, 1) != 1 || ::waitpid(child, &childs, 0) != child) return 3;
    return childs == 0 && result_of(parents) == 2 && result_of(images.front()) == 1 ? 0 : 4;
  });
  if (status == unsupported) GTEST_SKIP() << "this needs Linux 6.3, for PR_SET_MDWE";
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace kernary::test
