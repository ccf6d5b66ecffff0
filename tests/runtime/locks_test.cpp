#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "cache/base/interruption.h"
#include "cache/store/file_lock.h"
#include "tests/support/processes.h"

namespace kernary::test {
namespace {

using namespace std::chrono_literals;
using Locks = GatedCompilers;

/// Leaves a mark once it is waiting for another process.
int compiles_after_waiting() {
  set_interruption_check([] {
    Sandbox::write("waiting/" + std::to_string(::getpid()), "");
    return false;
  });
  return compiles_to_negate();
}

/// Sends the signal to a process that is compiling, once three others are waiting for it.
void expect_one_more_compile_after(int signal) {
  Child owner([] { return compiles_to_negate(); });
  GatedCompilers::await_compilers(1);
  std::deque<Child> waiters;
  for (int i = 0; i < 3; ++i) waiters.emplace_back(compiles_after_waiting);
  await([] { return fs::exists("waiting") && names_in("waiting").size() == 3; });
  owner.signal(signal);
  GatedCompilers::open_the_gate();
  int compiles = 0;
  for (Child& waiter : waiters) compiles += waiter.finish().status;
  EXPECT_EQ(compiles, 1);
}

bool is_held(std::string_view name) {
  bool waited = false;
  const FileLock lock("lock", name, 1ms, [&] { waited = true; });
  return waited;
}

TEST_F(Locks, SixteenProcessesOnAMissingFolderCompileOnceAndLeaveTwoFiles) {
  open_the_gate();
  const Output all = run_together(16, [] { return compiles_to_negate({.dir = "a/b/c"}); });
  EXPECT_EQ(all.status, 1);
  EXPECT_EQ(all.err, "");
  EXPECT_EQ(compiles_to_negate({.dir = "a/b/c"}), 0);
  EXPECT_THAT(names_in("a/b/c"), ElementsAre("cache-v2.lock", "cache-v2.sqlite"));
}

TEST_F(Locks, PrecompilesShareTheirWorkAndWriteTheSameBytes) {
  open_the_gate();
  write("manifest", "neg(f32[N])\nabs(f32[N])\nneg(i32[N])");
  const Output all = run_together(4, [] {
    const std::string output = "bundles/" + std::to_string(::getpid());
    fs::create_directory("bundles");
    return kernary({"precompile", "manifest", "-o", output, "--json"})
        .json()["compiles"]
        .get<int>();
  });
  EXPECT_EQ(all.status, 3);
  const std::string alone = read(bundle(read("manifest")));
  for (const std::string& name : names_in("bundles")) EXPECT_TRUE(read("bundles/" + name) == alone);
}

TEST_F(Locks, DifferentArtifactsCompileInParallel) {
  Child first([] { return compiles_to_negate(); });
  Child second([] { return kernary({"run", "abs(f32[2])"}).status; });
  await_compilers(2);
  open_the_gate();
  EXPECT_EQ(first.finish().status, 1);
  EXPECT_EQ(second.finish().status, 0);
}

TEST_F(Locks, WaitersFinishIfTheOwnerIsKilled) { expect_one_more_compile_after(SIGKILL); }

TEST_F(Locks, WaitersFinishIfTheOwnerIsStopped) {
  set_env("KERNARY_COMPILE_TIMEOUT", "3600");
  expect_one_more_compile_after(SIGSTOP);
}

TEST_F(Locks, ASlowOwnerIsWaitedForUntilPatienceEnds) {
  const FileLock owner("lock", "name", 1s);
  // Longer than a stopped owner is given. Had it passed this one over, it would own the next range.
  const FileLock late("lock", "name", 4500ms);
  const Descriptor probe(::open("lock", O_RDWR | O_CLOEXEC));
  const auto first_held = [&](off_t start, off_t length) {
    struct flock range{.l_type = F_WRLCK, .l_start = start, .l_len = length};
    EXPECT_EQ(::fcntl(probe.get(), F_OFD_GETLK, &range), 0);
    return range;
  };
  const struct flock held = first_held(0, 0);
  EXPECT_GT(held.l_len, 1);
  EXPECT_EQ(first_held(0, held.l_start).l_type, F_UNLCK);
  EXPECT_EQ(first_held(held.l_start + 1000, 0).l_type, F_UNLCK);
}

TEST_F(Locks, AWaitCanBeInterrupted) {
  Child owner([] { return compiles_to_negate(); });
  await_compilers(1);
  set_interruption_check([] { return true; });
  EXPECT_THROW(compiles_to_negate(), Interrupted);
  set_interruption_check(nullptr);
  EXPECT_EQ(read("starts").size(), 1);
}

TEST_F(Locks, AForkedChildDoesNotKeepOneAlive) {
  auto owner = std::make_unique<FileLock>("lock", "name", 1s);
  const Child child([] {
    write("started", "");
    return ::pause();
  });
  await([] { return fs::exists("started"); });
  EXPECT_TRUE(is_held("name"));
  EXPECT_FALSE(is_held("another"));
  owner.reset();
  EXPECT_FALSE(is_held("name"));
}

TEST_F(Locks, ThreadsWithCachesOfTheirOwnCompileOnce) {
  std::vector<std::future<int>> threads;
  for (int i = 0; i < 4; ++i) threads.push_back(std::async([] { return compiles_to_negate(); }));
  await_compilers(1);
  open_the_gate();
  int compiles = 0;
  for (auto& thread : threads) compiles += thread.get();
  EXPECT_EQ(compiles, 1);
}

TEST_F(Locks, ThreadsGoOnIfTheOneThatCompilesIsInterrupted) {
  static std::atomic<bool> another_waits;
  static thread_local bool is_owner = false;
  another_waits = false;
  set_interruption_check([] {
    if (!is_owner) another_waits = true;
    return is_owner && another_waits;
  });
  const Cache cache;
  auto owner = std::async([&] {
    is_owner = true;
    expect_to_negate(cache);
  });
  await_compilers(1);
  auto waiter = std::async([&] { expect_to_negate(cache); });
  EXPECT_THROW(owner.get(), Interrupted);
  open_the_gate();
  EXPECT_NO_THROW(waiter.get());
  set_interruption_check(nullptr);
}

}  // namespace
}  // namespace kernary::test
