#include "cache/remote/remote.h"

#include <future>
#include <thread>

#include "cache/types/target.h"
#include "tests/support/fleet.h"
#include "tests/support/processes.h"
#include "tests/support/reference.h"

namespace kernary::test {
namespace {

using namespace std::chrono_literals;

TEST_F(Fleet, AMachineWithNoCompilerIsServedAndThenNeedsNoRemote) {
  const Tensor x = make_tensor(DType::f32, {1, 2, 3});
  Cache({.dir = new_machine(), .remote = url()}).op("add")(x, x, arg("alpha", 2.0));
  uninstall_compilers();
  const std::string machine = new_machine();
  const Cache served({.dir = machine, .on_miss = OnMiss::error, .remote = url()});
  EXPECT_EQ(served.explain("add(f32[3], f32[3], alpha=0.5)").origin, server.url());
  EXPECT_FALSE(fs::exists(machine));
  EXPECT_THAT(values_of(served.op("add")(x, x, arg("alpha", 0.5))), ElementsAre(1.5, 3, 4.5));
  EXPECT_EQ(served.stats().hits, 1);
  EXPECT_THAT([&] { served.op("neg")(x); }, Fails<MissError>("no kernel"));

  const Cache alone({.dir = machine, .on_miss = OnMiss::error});
  EXPECT_THAT(values_of(alone.op("add")(x, x, arg("alpha", 3.0))), ElementsAre(4, 8, 12));
  EXPECT_EQ(status_of(run_on(url(), {}, "add(f32[99], f32[99], alpha=1.5)")), "reused");
}

TEST_F(Fleet, BundlesAndTheLocalCacheComeFirst) {
  bundle("abs(f32[N])");
  ASSERT_EQ(kernary({"run", neg_call}).status, 0);
  ASSERT_EQ(redis({"CONFIG", "RESETSTAT"}), "OK");
  for (const char* call : {neg_call, "abs(f32[5])"}) {
    const Output output =
        kernary({"run", call, "--json", "--bundle", "test.kbundle", "--remote", url()});
    EXPECT_EQ(status_of(output), "hit");
  }
  EXPECT_THAT(redis({"INFO", "commandstats"}), Not(HasSubstr("cmdstat_get")));
}

TEST_F(Fleet, AnotherSourceIsAMissAndAnOlderCpuIsOnlyForWantOfACompiler) {
  const auto scale = [&](const std::string& factor) {
    write("f.cpp", "#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return " + factor +
                       " * x; }");
    const Cache cache({.dir = new_machine(), .kernels = {"f.cpp"}, .remote = url()});
    return values_of(cache.op("f")(make_tensor(DType::f32, {1})));
  };
  EXPECT_THAT(scale("2"), ElementsAre(2));
  EXPECT_THAT(scale("3"), ElementsAre(3));
  if (Target::native().level() < 3) GTEST_SKIP() << "this CPU runs only one target";

  EXPECT_EQ(status_of(run_on(url(), {}, "abs(f32[3])")), "compiled");
  set_env("KERNARY_MAX_CPU_TARGET", "x86-64-v2");
  EXPECT_EQ(status_of(run_on(url(), {}, "abs(f32[3])")), "compiled");
  run_on(url());
  set_env("KERNARY_MAX_CPU_TARGET", std::nullopt);
  EXPECT_EQ(status_of(run_on(url("read_only"))), "compiled");
  uninstall_compilers();
  EXPECT_EQ(status_of(run_on(url())), "hit");
}

TEST_F(Fleet, SixteenMachinesThatMissTogetherCompileOnce) {
  std::vector<std::future<Output>> runs;
  runs.reserve(16);
  for (int i = 0; i < 16; ++i) {
    runs.push_back(std::async(std::launch::async, [&] { return run_on(url()); }));
  }
  int compiles = 0;
  for (auto& run : runs) compiles += run.get().json().value("compiles", 0);
  EXPECT_EQ(compiles, 1);
  EXPECT_THAT(keys_of("lease"), IsEmpty());
}

TEST_F(Fleet, ALeaseOutlivesASlowCompileButNotItsHolder) {
  const auto remote = [&] { return Remote::from_options(url(), {}, std::nullopt); };
  std::promise<void> holding;
  const std::jthread slow([&] {
    remote()->compile_once("k", [&] {
      holding.set_value();
      std::this_thread::sleep_for(Remote::lease_time + 1s);
      return Artifact{.key = "k", .image = "slow"};
    });
  });
  const auto quick = [] { return Artifact{.key = "k", .image = "quick"}; };
  holding.get_future().wait();
  EXPECT_EQ(remote()->compile_once("k", quick).image, "slow");

  ASSERT_EQ(redis({"SET", "kernary:1:lease:dead", "1", "PX", "200"}), "OK");
  EXPECT_EQ(remote()->compile_once("dead", quick).image, "quick");
}

TEST_F(Fleet, AFailedCompileGivesUpItsLeaseAndUploadsNothing) {
  write("f.cpp", "#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return y; }");
  EXPECT_EQ(kernary({"run", "f(f32[3])", "--kernels", "f.cpp", "--remote", url()}).status, 2);
  EXPECT_THAT(keys_of("*"), IsEmpty());
}

TEST_F(Fleet, ReadOnlyWritesNothingAndAllElseExpires) {
  EXPECT_EQ(status_of(run_on(url("read_only"))), "compiled");
  EXPECT_THAT(redis({"INFO", "commandstats"}), Not(HasSubstr("cmdstat_set")));
  run_on(url("expiry=2h"));
  ASSERT_THAT(keys_of("*"), Not(IsEmpty()));
  for (const std::string& key : keys_of("*")) {
    EXPECT_NEAR(std::stoi(redis({"TTL", key})), 7000, 200) << key;
  }
  EXPECT_EQ(status_of(run_on(url("read_only"))), "hit");
}

TEST_F(Fleet, AnEntryWhoseArtifactHasGoneIsBuiltAgain) {
  run_on(url());
  ASSERT_EQ(redis({"DEL", keys_of("artifact").at(0)}), "1");
  const Output again = run_on(url());
  EXPECT_EQ(status_of(again), "compiled");
  EXPECT_EQ(again.err, "");
  EXPECT_EQ(status_of(run_on(url())), "hit");
}

TEST_F(Fleet, UploadsArriveThoughTheProcessIsKilledAfterItsCall) {
  const auto miss_and_die = [&] {
    const Cache cache({.dir = "child", .remote = url()});
    cache.op("neg")(make_tensor(DType::f32, {1}));
    // The server holds writes back, so one that was only queued would be lost.
    static_cast<void>(redis({"CLIENT", "PAUSE", "300", "WRITE"}));
    cache.op("neg")(make_tensor(DType::f32, {1, 2}));
    cache.op("neg")(make_tensor(DType::f32, {1, 2, 3}));
    return ::raise(SIGKILL);
  };
  Child(miss_and_die).finish();
  EXPECT_EQ(status_of(run_on(url())), "hit");
}

TEST_F(Fleet, AHitRenewsTheExpiryWhereverItIsServedFrom) {
  const std::string warm = new_machine();
  Cache({.dir = warm, .remote = url("expiry=1h")}).preload(neg_call);
  for (const std::string& machine : {warm, new_machine()}) {
    for (const std::string& key : keys_of("*")) ASSERT_EQ(redis({"EXPIRE", key, "100"}), "1");
    const Cache cache({.dir = machine, .on_miss = OnMiss::error, .remote = url("expiry=1h")});
    cache.preload(neg_call);
    cache.wait();
    ASSERT_THAT(keys_of("*"), Not(IsEmpty()));
    for (const std::string& key : keys_of("*")) EXPECT_GT(std::stoi(redis({"TTL", key})), 3000);
  }
}

TEST_F(Fleet, ALongLivedProcessKeepsRenewing) {
  const Cache cache({.dir = new_machine(), .remote = url("expiry=4s")});
  cache.preload(neg_call);
  cache.wait();
  const std::string key = keys_of("artifact").at(0);
  ASSERT_EQ(redis({"PEXPIRE", key, "2900"}), "1");
  await([&] { return std::stoi(redis({"PTTL", key})) > 3000; });
}

TEST_F(Fleet, AWarmMachineRefillsAServerThatHasLostAKernel) {
  const std::string warm = new_machine();
  Cache({.dir = warm, .remote = url()}).preload(neg_call);
  ASSERT_EQ(redis({"FLUSHALL"}), "OK");
  const Cache cache({.dir = warm, .remote = url()});
  cache.preload(neg_call);
  cache.wait();
  EXPECT_EQ(status_of(run_on(url())), "hit");
}

TEST_F(Fleet, AForkedChildHasAConnectionAndUploadsOfItsOwn) {
  const Cache cache({.dir = new_machine(), .remote = url()});
  cache.op("abs")(make_tensor(DType::f32, {1}));
  const auto miss_in_the_child = [&] {
    cache.op("neg")(make_tensor(DType::f32, {1, 2, 3}));
    cache.wait();
    return 0;
  };
  EXPECT_EQ(Child(miss_in_the_child).finish().status, 0);
  cache.op("exp")(make_tensor(DType::f32, {1, 2, 3}));
  cache.wait();
  for (const char* call : {neg_call, "abs(f32[1])", "exp(f32[3])"}) {
    EXPECT_EQ(status_of(run_on(url(), {}, call)), "hit") << call;
  }
}

TEST_F(Fleet, PrecompileSharesArtifacts) {
  write("calls.txt", "neg(f32[N])\nabs(f32[N])");
  const auto build = [&](const char* output) {
    return kernary({"precompile", "calls.txt", "-o", output, "--json", "--cache", new_machine(),
                    "--remote", url()})
        .json()["compiles"];
  };
  EXPECT_EQ(build("a"), 2);
  EXPECT_EQ(build("b"), 0);
  EXPECT_EQ(read("a"), read("b"));
  ASSERT_EQ(redis({"FLUSHALL"}), "OK");
  kernary({"precompile", "calls.txt", "-o", "a", "--cache", "machine-1", "--remote", url()});
  EXPECT_EQ(build("c"), 0);
}

TEST_F(Fleet, PollingForABuildDoesNotPollTheServer) {
  const Cache cache({.dir = new_machine(), .remote = url()});
  const Tensor x = make_tensor(DType::f32, {1, 2, 3});
  for (int i = 0; i < 200; ++i) ASSERT_FALSE(cache.op("neg").ready(x));
  const std::string counts = redis({"INFO", "commandstats"});
  EXPECT_LT(std::stoi(counts.substr(counts.find("cmdstat_get:calls=") + 18)), 100);
}

}  // namespace
}  // namespace kernary::test
