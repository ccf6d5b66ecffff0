#include <cmath>
#include <set>
#include <thread>

#include "runtime/backends/cpu/workspace.h"
#include "runtime/dispatch/thread_cache.h"
#include "tests/runtime/host_code.h"
#include "tests/runtime/plan_builder.h"
#include "tests/support/allocations.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Plans : public Sandbox, protected PlanBuilder {
 protected:
  using Operands = const KernaryOperand*;
  using Integers = const std::int64_t*;

  Recipe::Launch& launch(KernaryKernel kernel, std::vector<Recipe::Operand> operands,
                         std::int64_t units = 1) {
    Recipe::Launch& added =
        add_launch(Target::native().name(), image_that_calls(kernel), std::move(operands));
    added.geometry = Recipe::Range{units, 1};
    return added;
  }

  /// c[i] = a[i] + b[i], for the operands a, b and c.
  static void sum(Operands at, Integers /*integers*/, std::int64_t begin, std::int64_t end) {
    const auto floats = [at](int operand) { return static_cast<float*>(at[operand].pointer); };
    for (std::int64_t i = begin; i < end; ++i) floats(2)[i] = floats(0)[i] + floats(1)[i];
  }
  static void nothing(Operands /*at*/, Integers /*integers*/, std::int64_t /*begin*/,
                      std::int64_t /*end*/) {}

  static Recipe::Output fresh(std::int64_t size) { return {.sizes = {size}, .strides = {1}}; }
  static Recipe::Operand x_at(std::int64_t offset) { return {.argument = "x", .offset = offset}; }

  std::vector<float> numbers = {1, 2, 3, 4};
  TensorView x{numbers.data(), {4}};
  std::vector<Argument> only_x = {arg("x", x)};
};

TEST_F(Plans, ChainLaunchesThroughOffsetsWeightsAndTheWorkspace) {
  const std::array<float, 3> stored = {0, 100, 200};
  weights = std::as_bytes(std::span(stored));
  recipe.workspace_bytes = 128;
  recipe.outputs = {fresh(2), {.argument = "x"}, fresh(2)};
  const Recipe::Operand temporary{.source = Source::workspace, .offset = 64};
  launch(sum, {x_at(8), {.source = Source::weights, .offset = 4}, temporary}, 2);
  launch(sum, {temporary, x_at(0), {.source = Source::output, .index = 0}}, 2);
  launch(sum, {temporary, temporary, {.source = Source::output, .index = 2}}, 2);
  launch(sum, {temporary, x_at(0), {.source = Source::output, .index = 1, .offset = 12}});

  const std::vector<Tensor> outputs = run(only_x);
  EXPECT_THAT(values_of(outputs.at(0)), ElementsAre(104, 206));
  EXPECT_THAT(values_of(outputs.at(1)), ElementsAre(1, 2, 3, 104));
  EXPECT_THAT(values_of(outputs.at(2)), ElementsAre(206, 408));

  weights = weights.first(2);
  EXPECT_THAT([&] { run(only_x); }, Fails("past the end of its weights"));
}

TEST_F(Plans, AddAnOffsetToAConstant) {
  launch(
      [](Operands at, Integers, std::int64_t, std::int64_t) {
        *static_cast<float*>(at[0].pointer) = static_cast<float>(at[1].integer);
      },
      {x_at(0), {.source = Source::constant, .index = 40, .offset = 2}});
  run(only_x);
  EXPECT_EQ(numbers[0], 42);
}

TEST_F(Plans, EvaluateNothingOfALaunchThatIsSkipped) {
  const Expr n = Expr::symbol("N");
  Recipe::Launch& step = launch(sum, {x_at(0), x_at(0), x_at(0)});
  step.condition = is_less(0, n);
  step.geometry = Recipe::Range{ceil_divide(4, n), 4};
  for (const std::int64_t value : {0, 2}) {
    symbols = {};
    symbols.set("N", value);
    run(only_x);
  }
  EXPECT_THAT(numbers, ElementsAre(2, 4, 3, 4));
}

TEST_F(Plans, StopAtTheFirstLaunchThatReportsBadData) {
  recipe.errors = {"first", "second", "third"};
  launch(nothing, {{.source = Source::status}});
  launch([](Operands at, Integers, std::int64_t,
            std::int64_t) { *static_cast<std::int32_t*>(at[0].pointer) = 2; },
         {{.source = Source::status, .first_error = 1}});
  launch(sum, {x_at(0), x_at(0), x_at(0)});
  EXPECT_THAT([&] { run(only_x); },
              AllOf(Fails("op: third"), ::testing::Throws<Error>(::testing::Property(
                                            &Error::code, ErrorCode::bad_data))));
  EXPECT_EQ(numbers[0], 1);
}

TEST_F(Plans, ThrowADivisionByZeroFromOneLaunchOrSeveral) {
  const KernaryKernel divide = [](Operands at, Integers, std::int64_t, std::int64_t) {
    *static_cast<std::int32_t*>(at[-1].pointer) = KERNARY_DIVISION_BY_ZERO;
  };
  for (int count = 1; count <= 2; ++count) {
    launch(divide, {x_at(0)});
    EXPECT_THAT([&] { run(only_x); }, Fails("op: integer division by zero"));
  }
}

TEST_F(Plans, CheckANumberAgainstEveryLaunchBeforeTheFirst) {
  launch(sum, {x_at(0), x_at(0), x_at(0), {.source = Source::real, .argument = "a", .limit = 1e9}});
  launch(nothing, {{.source = Source::real, .argument = "a", .limit = 65504}});
  const auto run_with = [&](Argument a) { run({arg("x", x), arg("a", a)}); };
  EXPECT_THAT([&] { run_with(-65505.0); }, Fails("a is -65505", "overflows"));
  EXPECT_THAT([&] { run_with(70000); }, Fails("a is 70000", "overflows"));
  EXPECT_EQ(numbers[0], 1);
  for (const double allowed : {65504.0, HUGE_VAL, std::nan("")}) run_with(allowed);
  EXPECT_EQ(numbers[0], 8);

  launch(nothing, {{.source = Source::real, .argument = "a", .min = 0, .max = 255}});
  run_with(255.0);
  for (const double refused : {256.0, -1.0, std::nan("")}) {
    EXPECT_THAT([&] { run_with(refused); }, Fails("from 0 to 255"));
  }
}

TEST_F(Plans, RunHundredsOfLaunchesOnManyCallersWithNoAllocation) {
  constexpr std::int64_t size = 512;
  constexpr int steps = 300;
  recipe.workspace_bytes = 2 * size * 4;
  recipe.outputs = {fresh(size)};
  Recipe::Operand last = x_at(0);
  for (int step = 1; step <= steps; ++step) {
    Recipe::Operand next{.source = Source::workspace, .offset = step % 2 * size * 4};
    if (step == steps) next = {.source = Source::output};
    launch(sum, {last, x_at(0), next}, size);
    last = next;
  }
  std::vector<std::jthread> callers;
  for (int caller = 1; caller <= 6; ++caller) {
    callers.emplace_back([&, caller] {
      const std::vector<float> input(size, static_cast<float>(caller));
      const TensorView view(input.data(), {size});
      const std::vector<Argument> arguments = {arg("x", view)};
      const LaunchPlan made = plan(arguments);
      std::vector<float> result(size);
      void* const memory = result.data();
      std::int64_t fewest = INT64_MAX;
      for (int round = 0; round < 5; ++round) {
        const std::int64_t before = allocations_made();
        made.run(Arguments(arguments), {&memory, 1}, host);
        fewest = std::min(fewest, allocations_made() - before);
        EXPECT_EQ(std::ranges::count(result, static_cast<float>(caller * (steps + 1))), size);
      }
      EXPECT_EQ(fewest, 0);
    });
  }
}

TEST_F(Plans, AThreadRemembersOnlySoManyBytesOfLargeOnes) {
  ThreadCache remembered;
  remembered.remember(2, Arguments(only_x), 0, plan(only_x));
  launch(nothing, {}).integers.resize(10'000);
  const auto call_of_size = [&](std::int64_t size, bool remember) {
    const TensorMeta meta(DType::f32, {size});
    const std::vector<Argument> arguments = {arg("x", meta)};
    if (remember) remembered.remember(1, Arguments(arguments), 0, plan(arguments));
    return remembered.find(1, Arguments(arguments));
  };
  const CachedLaunch* running = call_of_size(1, true);
  running->retain();
  constexpr std::int64_t shapes = 200;
  for (std::int64_t size = 2; size <= shapes; ++size) EXPECT_NE(call_of_size(size, true), nullptr);
  std::size_t bytes = 0;
  for (std::int64_t size = 1; size <= shapes; ++size) {
    if (const CachedLaunch* found = call_of_size(size, false)) bytes += found->bytes();
  }
  EXPECT_LE(bytes, ThreadCache::max_large_bytes);
  EXPECT_GT(bytes, ThreadCache::max_large_bytes / 2);
  EXPECT_NE(remembered.find(2, Arguments(only_x)), nullptr);
  EXPECT_GT(running->bytes(), 10'000 * 8);
  running->release();
}

TEST(Workspaces, AreReusedButNeverSharedByCallsThatAreRunning) {
  std::set<void*> seen;
  for (std::size_t bytes = 1 << 20; bytes > 1000; bytes -= 1000) {
    const cpu::Workspace outer(bytes);
    const cpu::Workspace inner(bytes);
    EXPECT_NE(outer.data(), inner.data());
    EXPECT_EQ(std::bit_cast<std::uintptr_t>(inner.data()) % 64, 0);
    static_cast<char*>(inner.data())[bytes - 1] = 1;
    seen.insert({outer.data(), inner.data()});
  }
  EXPECT_LE(seen.size(), 16);
  EXPECT_THAT([] { cpu::Workspace(std::size_t{1} << 60); }, Fails("cannot allocate"));
}

}  // namespace
}  // namespace kernary::test
