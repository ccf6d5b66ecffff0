#include <kernary/testing.h>

#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using testing::differences;
using testing::MatchesGuard;
using testing::MissesOn;

TEST(Guard, AgreesWithDynamo) {
  const std::vector<Json> rows = oracle_rows("guards.jsonl");
  ASSERT_EQ(rows.size(), 386);
  for (const Json& row : rows) {
    const auto found = differences(row["guard"].get<std::string>(), row["call"].get<std::string>());
    EXPECT_EQ(found.empty(), row["match"]) << row;
    if (!row.contains("field")) continue;
    EXPECT_TRUE(std::ranges::any_of(found, [&](const Difference& each) {
      return to_string(each.field) == row["field"].get<std::string>();
    })) << row;
  }
}

TEST(Guard, ReportsEveryFieldThatDiffers) {
  EXPECT_THAT(
      differences("add(f32[2,3], f32[3])", "add(f64[2,4]{requires_grad}, f32[], alpha=2)"),
      ::testing::UnorderedElementsAre(Difference{"self", Field::dtype, "f32", "f64"},
                                      Difference{"self", Field::sizes, "[2,3]", "[2,4]"},
                                      Difference{"self", Field::strides, "[3,1]", "[4,1]"},
                                      Difference{"self", Field::requires_grad, "false", "true"},
                                      Difference{"other", Field::rank, "1", "0"},
                                      Difference{"alpha", Field::value, "1", "2"}));
  EXPECT_THAT("abs(f32[2])", MissesOn("neg(f32[2])", Field::op));
}

TEST(Guard, NumbersCompareByKindAndBits) {
  const std::vector<std::string> numbers = {
      "1", "1.0", "true", "0.0", "-0.0", "nan", "inf", "9007199254740992", "9007199254740993"};
  for (const std::string& a : numbers) {
    for (const std::string& b : numbers) {
      EXPECT_EQ(differences("mul(f32[2], " + a + ")", "mul(f32[2], " + b + ")").empty(), a == b)
          << a << " " << b;
    }
  }
}

TEST(Guard, AKindTakesAnyValueOfThatKindAlone) {
  EXPECT_THAT("mul(f32[2], 0.5)", MatchesGuard("mul(f32[2], float)"));
  EXPECT_THAT("mul(f32[2], float)", MatchesGuard("mul(f32[2], float)"));
  EXPECT_THAT("mul(f32[2], 2)", MissesOn("mul(f32[2], float)", Field::value));
  EXPECT_THAT("mul(f32[2], float)", MissesOn("mul(f32[2], 0.5)", Field::value));
  EXPECT_THAT("mul(f32[2], f32[])", MissesOn("mul(f32[2], float)", Field::value));
}

TEST(Guard, TellsArgumentsApartByName) {
  EXPECT_THAT("clamp(f32[2], max=1)", MissesOn("clamp(f32[2], min=1)", Field::value));
  EXPECT_THAT("clamp(f32[2], 1, none)", MatchesGuard("clamp(f32[2], min=1)"));
  EXPECT_THAT("neg(f32[2], out=f32[2])", MissesOn("neg(f32[2])", Field::value));
  EXPECT_THAT("neg(f32[2])", MissesOn("neg(f32[2], out=f32[2])", Field::value));
}

TEST(Guard, OneSymbolIsOneSize) {
  EXPECT_THAT("add(f32[4,7], f32[7])", MatchesGuard("add(f32[B,N], f32[N])"));
  EXPECT_THAT(differences("add(f32[B,N], f32[N])", "add(f32[4,7], f32[1])"),
              ElementsAre(Difference{"other", Field::sizes, "[N] with N=7", "[1]"}));
  EXPECT_THAT("neg(f32[4,7])", MatchesGuard("neg(f32[*,*])"));
}

TEST(Guard, NamesTheConstraintThatIsBroken) {
  const std::string guard = "neg(f32[B,T]) where 1<=B<=64, T%8==0";
  EXPECT_THAT("neg(f32[64,0])", MatchesGuard(guard));
  EXPECT_THAT(differences(guard, "neg(f32[96,9])"),
              ElementsAre(Difference{"self", Field::constraint, "B<=64", "sizes[0] is 96"},
                          Difference{"self", Field::constraint, "T%8==0", "sizes[1] is 9"}));
  EXPECT_THAT("neg(f32[0,8])", MissesOn(guard, Field::constraint));
}

TEST(Guard, OnlyOneWithSymbolsIgnoresStridesThatAddressNothing) {
  for (const char* call : {"neg(f32[1,3]{strides=[9,1]})", "neg(f32[0,3]{strides=[5,7]})"}) {
    EXPECT_THAT(call, MatchesGuard("neg(f32[B,3])"));
  }
  EXPECT_THAT("neg(f32[1,3]{strides=[9,1]})", MissesOn("neg(f32[1,3])", Field::strides));
  EXPECT_THAT("neg(f32[1,3]{strides=[9,1]})", MissesOn("neg(f32[1,3]{keys=*})", Field::strides));
  EXPECT_THAT("neg(f32[2,3]{strides=[1,2]})", MissesOn("neg(f32[A,B])", Field::strides));
}

TEST(Guard, SolvesForASymbolInAStride) {
  const std::string guard = "neg(f32[A,B]{strides=[B*S,S]}) where S%2==0";
  EXPECT_THAT("neg(f32[2,3]{strides=[12,4]})", MatchesGuard(guard));
  EXPECT_THAT("neg(f32[2,3]{strides=[12,2]})", MissesOn(guard, Field::strides));
  EXPECT_THAT("neg(f32[2,3]{strides=[9,3]})", MissesOn(guard, Field::constraint));
}

TEST(Guard, AStarForKeysTakesOnlyPlainValues) {
  const std::string guard = "neg(f32[2]{keys=*})";
  EXPECT_THAT("neg(f32[2]{keys=[CPU,AutocastCPU]})", MatchesGuard(guard));
  for (const std::string keys :
       {"CPU,Negative", "CPU,Conjugate", "SparseCPU", "QuantizedCPU", "CPU,ZeroTensor", ""}) {
    EXPECT_THAT("neg(f32[2]{keys=[" + keys + "]})", MissesOn(guard, Field::keys));
  }
}

TEST(Guard, CudaIsAnyOneIndex) {
  const std::string guard = "add(f32[2]@cuda, f32[2]@cuda)";
  EXPECT_THAT("add(f32[2]@cuda:3, f32[2]@cuda:3)", MatchesGuard(guard));
  EXPECT_THAT("add(f32[2]@cuda:3, f32[2]@cuda:1)", MissesOn(guard, Field::device));
  EXPECT_THAT("neg(f32[2]@cuda:1)", MissesOn("neg(f32[2]@cuda:0)", Field::device));
}

TEST(Guard, AppliesTheCallersKeysToBothSides) {
  const char* inference = "neg(f32[2]{keys=[CPU,AutocastCPU]})";
  EXPECT_THAT(inference, MissesOn("neg(f32[2])", Field::keys));
  EXPECT_THAT(inference, MatchesGuard("neg(f32[2])", {.included_keys = {"ADInplaceOrView"},
                                                      .excluded_keys = {"Autograd"}}));
}

TEST(Guard, ACallCannotHaveSymbols) {
  EXPECT_THAT([] { differences("neg(f32[N])", "neg(f32[N])"); }, Fails("concrete"));
}

}  // namespace
}  // namespace kernary::test
