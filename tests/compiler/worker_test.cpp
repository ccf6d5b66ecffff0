#include "compiler/driver/worker.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iterator>
#include <sstream>
#include <thread>

#include "compiler/driver/installation.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Workers : public Sandbox {
 protected:
  /// Puts a script in front of the real worker. Each start adds its process number to "starts".
  void wrap_worker(const std::string& commands = "") {
    write("workers/kernary-llvm-worker", "#!/bin/sh\necho $$ >> starts\n" + commands + "\nexec '" +
                                             (worker_folder() / "kernary-llvm-worker").string() +
                                             "'\n");
    fs::permissions("workers/kernary-llvm-worker", fs::perms::owner_all);
    set_env("KERNARY_WORKER_DIR", "workers");
  }

  static std::vector<pid_t> starts() {
    std::istringstream numbers(fs::exists("starts") ? read("starts") : "");
    return {std::istream_iterator<pid_t>(numbers), {}};
  }

  /// Polls, with a limit so generous that only a process which stays fails it.
  static bool ends(pid_t process) {
    for (int tries = 0; tries < 3000; ++tries) {
      try {
        if (read("/proc/" + std::to_string(process) + "/stat").find(") Z") != std::string::npos)
          return true;
      } catch (const Error&) {
        return true;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return false;
  }
};

TEST_F(Workers, OneStartsOnTheFirstMissServesTheRestAndEndsWithItsCache) {
  wrap_worker();
  {
    const Cache cache;
    EXPECT_FALSE(cache.explain("neg(f32[2])").hit);
    EXPECT_THAT(starts(), IsEmpty());
    std::thread([&] { cache.preload("neg(f32[2])"); }).join();
    cache.preload("abs(f32[2])");
  }
  ASSERT_EQ(starts().size(), 1);
  EXPECT_TRUE(ends(starts()[0]));
}

TEST_F(Workers, ManyThreadsShareAFew) {
  wrap_worker();
  WorkerPool pool({worker_folder() / "kernary-llvm-worker"}, 2);
  {
    std::vector<std::jthread> threads(20);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] { EXPECT_EQ(pool.ask({"disassemble", "none"}).at(0), "error"); });
    }
  }
  EXPECT_LE(starts().size(), 2);
}

TEST_F(Workers, AnIdleOneMakesRoomForAnotherPoolAndTheLastRetires) {
  wrap_worker();
  WorkerPool first({worker_folder() / "kernary-llvm-worker"}, 1);
  WorkerPool second({worker_folder() / "kernary-llvm-worker"}, 1);
  first.ask({"disassemble", "none"});
  second.ask({"disassemble", "none"});
  EXPECT_NE(::kill(starts().at(0), 0), 0);
  EXPECT_TRUE(ends(starts().at(1)));
  EXPECT_EQ(second.ask({"disassemble", "none"}).at(0), "error");
}

TEST_F(Workers, ACrashCostsOneError) {
  wrap_worker("if mkdir once 2>/dev/null; then echo last words >&2; kill -SEGV $$; fi");
  const Cache cache;
  EXPECT_THAT([&] { cache.preload("neg(f32[2])"); },
              Fails<CompileError>("crashed", "Segmentation", "last words"));
  cache.preload("neg(f32[2])");
  EXPECT_EQ(cache.stats().compiles, 1);
}

TEST_F(Workers, AHangCostsOneError) {
  wrap_worker("if mkdir once 2>/dev/null; then sleep 600; fi");
  set_env("KERNARY_COMPILE_TIMEOUT", "1");
  const Cache cache;
  EXPECT_THAT([&] { cache.preload("neg(f32[2])"); }, Fails<CompileError>("time limit"));
  EXPECT_TRUE(ends(starts().at(0)));
  set_env("KERNARY_COMPILE_TIMEOUT", std::nullopt);
  cache.preload("neg(f32[2])");
  EXPECT_EQ(cache.stats().compiles, 1);
}

TEST_F(Workers, OneThatDiedIdleIsReplacedWithNoError) {
  wrap_worker();
  const Cache cache;
  cache.preload("neg(f32[2])");
  ::kill(starts().at(0), SIGKILL);
  siginfo_t ignored{};
  ::waitid(P_PID, starts()[0], &ignored, WEXITED | WNOWAIT);
  cache.preload("abs(f32[2])");
  EXPECT_EQ(starts().size(), 2);
}

TEST_F(Workers, NoneOutlivesAKilledParent) {
  wrap_worker();
  const pid_t parent = ::fork();
  if (parent == 0) {
    const Cache cache;
    cache.preload("neg(f32[2])");
    static_cast<void>(::raise(SIGKILL));
  }
  ::waitpid(parent, nullptr, 0);
  EXPECT_TRUE(ends(starts().at(0)));
}

TEST_F(Workers, TheErrorPolicyNeverStartsOne) {
  wrap_worker();
  EXPECT_THAT([] { Cache({.on_miss = OnMiss::error}).preload("neg(f32[2])"); }, Fails<MissError>());
  EXPECT_THAT(starts(), IsEmpty());
}

TEST_F(Workers, WithNoneInstalledOldArtifactsServeAndNewOnesSayWhyNot) {
  Cache().preload("neg(f32[2])");
  uninstall_compilers();
  const Cache cache;
  cache.preload("neg(f32[3])");
  EXPECT_THAT([&] { cache.preload("abs(f32[2])"); },
              Fails<CompileError>("no compiler is installed"));
}

}  // namespace
}  // namespace kernary::test
