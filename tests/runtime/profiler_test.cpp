#include <kernary/profiler.h>

#include <thread>

#include "tests/runtime/host_code.h"
#include "tests/runtime/plan_builder.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using Profiles = Sandbox;

std::map<std::string, std::uint64_t> counts_of(const Profiler& profiler) {
  std::map<std::string, std::uint64_t> counts;
  for (const OpProfile& op : profiler.ops()) counts[op.op] = op.calls;
  return counts;
}

TEST_F(Profiles, CountTheCallsThatSucceedOnAnyThreadWhileTheyLive) {
  using ::testing::Pair;
  const Cache cache;
  const Op neg = cache.op("neg");
  const Tensor x = make_tensor(DType::i32, {1, 2});
  const Launcher bound = neg.bind(x, out(x));
  neg(x, out(x));
  const Profiler outer;
  neg(x, out(x));
  {
    const Profiler inner;
    std::jthread([&] { bound(x.data(), x.data()); }).join();
    cache.op("remainder")(x, 2);
    EXPECT_THAT([&] { cache.op("remainder")(x, 0); }, Fails("division by zero"));
    EXPECT_THAT(counts_of(inner), ElementsAre(Pair("neg", 1), Pair("remainder", 1)));
  }
  EXPECT_THAT(values_of(neg(x)), ElementsAre(1, 2));
  EXPECT_THAT(counts_of(outer), ElementsAre(Pair("neg", 3), Pair("remainder", 1)));
}

TEST_F(Profiles, TimeEachLaunchUnderItsStep) {
  using namespace std::chrono_literals;
  const KernaryKernel sleeps = [](const KernaryOperand*, const std::int64_t* integers, std::int64_t,
                                  std::int64_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(integers[0]));
  };
  PlanBuilder builder;
  for (const std::int64_t milliseconds : {1, 0, 5}) {
    Recipe::Launch& launch =
        builder.add_launch(Target::native().name(), image_that_calls(sleeps), {});
    launch.condition = milliseconds;
    launch.integers = {milliseconds};
    launch.geometry = Recipe::Range{3, 3};
  }
  const Profiler profiler;
  for (int call = 0; call < 2; ++call) builder.run({});

  const OpProfile op = profiler.ops().at(0);
  ASSERT_EQ(op.launches.size(), 2);
  const LaunchProfile& last = op.launches[1];
  EXPECT_EQ(std::tuple(last.step, last.function, last.units, last.calls), std::tuple(2, "k", 3, 2));
  EXPECT_GE(last.fastest, 5ms);
  EXPECT_GE(last.total, 2 * last.fastest);
  EXPECT_EQ(op.total, op.launches[0].total + last.total);
  EXPECT_THAT(to_string({op}), AllOf(HasSubstr("op, by launch"), HasSubstr("op, by kernel")));
}

TEST_F(Profiles, ArePrintedAtExitIfTheEnvironmentAsks) {
  EXPECT_THAT(kernary({"run", "neg(f32[2])"}).err, Not(HasSubstr("profile")));
  set_env("KERNARY_PROFILE", "1");
  EXPECT_THAT(kernary({"run", "neg(f32[2])"}).err, ::testing::ContainsRegex(" 1 +[0-9. ]+ neg\n"));
}

}  // namespace
}  // namespace kernary::test
