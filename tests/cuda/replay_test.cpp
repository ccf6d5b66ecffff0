// Calls with many launches, which are replayed as CUDA graphs.

#include <kernary/profiler.h>

#include "tests/cuda/gpu_test.h"
#include "tests/runtime/plan_builder.h"

namespace kernary::test {
namespace {

/// A plan of five launches, which takes x through the workspace to 2x + w + a each time. It reports
/// bad data if x is negative.
class StandInReplay : public StandInTest, protected PlanBuilder {
 protected:
  static constexpr int steps = 5;

  void SetUp() override {
    StandInTest::SetUp();
    if (IsSkipped()) return;
    const std::string image =
        compile("struct { float *from, *to, *w; double a; int* status; }",
                "if (*p.from < 0) *p.status = 1; *p.to = 2 * *p.from + *p.w + p.a;");
    recipe.weights = ::testing::UnitTest::GetInstance()->current_test_info()->name();
    recipe.workspace_bytes = 4 * steps;
    recipe.errors = {"x is negative"};
    weights = std::as_bytes(std::span(&weight, 1));
    Recipe::Operand from{.argument = "x"};
    for (int step = 1; step <= steps; ++step) {
      Recipe::Operand to{.source = Source::workspace, .offset = 4 * (step - 1)};
      if (step == steps) to = {.argument = "y"};
      add_launch("sm_90", image,
                 {from, to, {Source::weights}, {Source::real, "a"}, {Source::status}})
          .geometry = Recipe::Grid{{1, 1, 1}, {1, 1, 1}, 0};
      from = to;
    }
    const Tensor any = on_gpu({0});
    made.emplace(plan({arg("x", any), arg("y", any), arg("a", 0.0)}));
  }

  void call(const Tensor& x, const Tensor& y, double a, Stream stream = Stream(Device::cuda())) {
    const StreamGuard guard(stream);
    const std::array arguments = {arg("x", x), arg("y", y), arg("a", a)};
    made->run(Arguments(arguments), {}, host);
  }

  [[nodiscard]] double expected(double x, double a) const {
    for (int step = 0; step < steps; ++step) x = (2 * x) + weight + a;
    return x;
  }

  const float weight = 1;
  std::optional<LaunchPlan> made;
};

TEST_F(StandInReplay, ARepeatedCallIsOneLaunchThatFollowsItsArguments) {
  std::vector<Tensor> results;
  const Tensor x = on_gpu({3});
  const auto scale_of = [](int round) { return round / 2; };
  for (int round = 0; round < 8; ++round) {
    if (round == 2) set_env("STAND_IN_FAIL", "cuLaunchKernel 1");
    call(x, results.emplace_back(on_gpu({0})), scale_of(round));
  }
  for (int round = 0; round < 8; ++round) {
    EXPECT_THAT(fetched(results[round]), ElementsAre(expected(3, scale_of(round))));
  }
}

TEST_F(StandInReplay, KeepsItsPlaceAmongTheOtherWorkOfItsStream) {
  const Op add = Cache().op("add");
  const Tensor x = on_gpu({0});
  const CudaStream stream = new_stream();
  fetched(x);
  double value = 0;
  for (int round = 0; round < 4; ++round) {
    call(x, x, -1, stream);
    add(x, 1, out(x), stream);
    value = expected(value, -1) + 1;
  }
  EXPECT_THAT(fetched(x), ElementsAre(0));
  synchronize(stream);
  EXPECT_THAT(fetched(x), ElementsAre(value));
}

TEST_F(StandInReplay, NeverMakesOneStreamWaitForAnother) {
  const Tensor x = on_gpu({1});
  const Tensor held_back = on_gpu({0});
  const Tensor y = on_gpu({0});
  const CudaStream idle = new_stream();
  fetched(x);
  for (int round = 0; round < 4; ++round) call(x, held_back, 0, idle);
  for (int round = 0; round < 70; ++round) call(x, y, round);
  set_env("STAND_IN_FAIL", "cuLaunchKernel 1");
  call(x, y, 7);
  EXPECT_THAT(fetched(y), ElementsAre(expected(1, 7)));
  EXPECT_THAT(fetched(held_back), ElementsAre(0));
  synchronize(idle);
  EXPECT_THAT(fetched(held_back), ElementsAre(expected(1, 0)));
}

TEST_F(StandInReplay, ReportsBadData) {
  const Tensor y = on_gpu({0});
  for (int round = 0; round < 4; ++round) call(on_gpu({1}), y, 0);
  synchronize(Device::cuda());
  set_env("STAND_IN_FAIL", "cuLaunchKernel 1");
  call(on_gpu({-1}), y, 0);
  EXPECT_THAT([] { synchronize(Device::cuda()); }, Fails("op: x is negative"));
}

TEST_F(StandInReplay, GivesWayToPlainLaunchesIfTheDriverRefuses) {
  for (const char* fault :
       {"cuGraphCreate 801", "cuGraphAddKernelNode 1", "cuGraphInstantiateWithFlags 2",
        "cuGraphExecKernelNodeSetParams 1", "cuGraphLaunch 1"}) {
    set_env("STAND_IN_FAIL", fault);
    const Tensor x = on_gpu({2});
    made.emplace(plan({arg("x", x), arg("y", x), arg("a", 0.0)}));
    for (int round = 0; round < 6; ++round) {
      const Tensor y = on_gpu({0});
      call(x, y, round);
      EXPECT_THAT(fetched(y), ElementsAre(expected(2, round))) << fault;
    }
  }
}

TEST_F(StandInReplay, CanBeCapturedInTheCallersOwnGraphWhichOutlivesIt) {
  const Tensor x = on_gpu({0});
  const Tensor warm = on_gpu({0});
  const CudaStream stream = new_stream();
  const cuda::Gpu::Scope scope(cuda::gpu(Device::cuda()));
  fetched(x);
  for (int round = 0; round < 4; ++round) call(x, warm, 0, stream);

  cuda::Function<cuda::Handle, int>("cuStreamBeginCapture", 10010)(stream.handle(), 0);
  call(x, x, 0, stream);
  cuda::Handle graph = nullptr;
  cuda::Function<cuda::Handle, cuda::Handle*>("cuStreamEndCapture", 10000)(stream.handle(), &graph);
  call(x, warm, 5, stream);
  made.reset();

  cuda::Handle executable = nullptr;
  cuda::api().instantiate_graph(&executable, graph, 0);
  for (int replay = 0; replay < 2; ++replay) cuda::api().launch_graph(executable, stream.handle());
  synchronize(stream);
  EXPECT_THAT(fetched(x), ElementsAre(expected(expected(0, 0), 0)));
}

TEST_F(StandInReplay, FreesItsWeightsOnlyAfterItsLastLaunch) {
  const Tensor x = on_gpu({1});
  const CudaStream stream = new_stream();
  fetched(x);
  call(x, x, 0, stream);
  const std::size_t before = live_bytes();
  made.reset();
  EXPECT_EQ(live_bytes(), before - sizeof weight);
  synchronize(stream);
  EXPECT_THAT(fetched(x), ElementsAre(expected(1, 0)));
}

TEST_F(StandInReplay, IsTimedByLaunchWhileAProfilerLives) {
  const Tensor x = on_gpu({1});
  const Tensor y = on_gpu({0});
  const Profiler profiler;
  for (int round = 0; round < 4; ++round) call(x, y, 0);
  const std::vector<LaunchProfile> launches = profiler.ops().at(0).launches;
  ASSERT_EQ(launches.size(), steps);
  EXPECT_EQ(launches.back().calls, 4);
  EXPECT_GT(launches.back().fastest.count(), 0);
  EXPECT_THAT(fetched(y), ElementsAre(expected(1, 0)));
}

}  // namespace
}  // namespace kernary::test
