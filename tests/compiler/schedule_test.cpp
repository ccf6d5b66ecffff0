#include "compiler/schedule/schedule.h"

#include "compiler/codegen/emit.h"
#include "tests/support/guards.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Schedules : public Sandbox {
 protected:
  static std::vector<std::string> chosen(std::string_view call, std::string_view target) {
    const Guard guard = bound(call);
    const OpDefinition op = Catalog({}, {}).resolve(guard.op);
    const Plan plan = make_plan(op.overloads()[op.bind(guard).overload], guard);
    std::vector<std::string> texts;
    for (const Schedule& schedule : schedules(plan, Target::parse(target))) {
      texts.push_back(to_string(schedule));
      EXPECT_EQ(parse_schedule(texts.back()), schedule) << call;
    }
    return texts;
  }
};

TEST_F(Schedules, FollowTheLayoutAndEndWithOneThatServesAnySize) {
  using Texts = std::vector<std::string>;
  for (const auto& [call, expected] : std::map<std::string, Texts>{
           {"neg(f32[9])", {"rows"}},
           {"neg(f32[N])", {"rows"}},
           {"neg(f32[4096,4096])", {"rows(non_temporal)", "rows"}},
           {"add(f32[100,3], f32[3])", {"short_rows(width=3, height=160)", "rows"}},
           {"add(f32[99,99], f32[99,99]{strides=[1,99]})", {"tiles(width=128, height=32)"}},
           {"sum(f32[2000,3], 1)", {"narrow_rows(width=3)", "across_rows(width=1024)"}},
           {"sum(f32[2000,3], 0)", {"interleaved_rows(width=64)"}},
           {"softmax(f32[50,64], 1)", {"row_by_row(shortest=8, longest=128)"}},
           {"softmax(f32[M,64], 1)",
            {"row_by_row(shortest=64, longest=64)", "row_by_row(shortest=8, longest=128)"}},
           {"softmax(f32[M,N], 1)", {"row_by_row"}},
           {"cat([f32[2], f32[3]])", {"items"}},
           {"gather(f32[2], 0, i64[3])", {"steps"}},
       }) {
    EXPECT_EQ(chosen(call, "x86-64-v3"), expected) << call;
  }
  EXPECT_THAT(chosen("neg(f16[99]@cuda)", "sm_90"), ElementsAre("rows(lanes=8)"));
  EXPECT_THAT(chosen("sum(f32[99,99]@cuda, 0)", "sm_90"), ElementsAre("across_rows(lanes=4)"));
}

TEST_F(Schedules, AMistakeInTheTextIsNamed) {
  EXPECT_THAT([] { parse_schedule("spirals"); }, Fails("the name of a loop"));
  EXPECT_THAT([] { parse_schedule("tiles(depth=3)"); }, Fails("a schedule's setting"));
  EXPECT_THAT([] { parse_schedule("tiles(width=0)"); }, Fails("must be positive"));
  EXPECT_THAT([] { parse_schedule("rows rows"); }, Fails("the end of the schedule"));
}

TEST_F(Schedules, GiveTheEmitterItsTileSizes) {
  const Guard guard = bound("add(f32[99,99], f32[99,99]{strides=[1,99]})");
  const OpDefinition op = Catalog({}, {}).resolve(guard.op);
  const Plan plan = make_plan(op.overloads()[op.bind(guard).overload], guard);
  const Lowering lowering = emit(plan, parse_schedule("tiles(width=48, height=8)"));
  EXPECT_THAT(lowering.source, HasSubstr("tiles<2, 48, 8>("));
  EXPECT_EQ(std::get<Recipe::Range>(lowering.launches.at(0).geometry).units, 3 * 13);
}

TEST_F(Schedules, AreShownWithTheKernel) {
  const std::string call = "add(f32[99,99], f32[99,99]{strides=[1,99]})";
  ASSERT_EQ(kernary({"run", call}).status, 0);
  EXPECT_THAT(kernary({"show", call}).out, HasSubstr("schedule  tiles(width=128, height=32)"));
}

}  // namespace
}  // namespace kernary::test
