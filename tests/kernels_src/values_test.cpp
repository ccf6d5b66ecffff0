#include <cmath>
#include <numeric>

#include "cache/types/dtypes.h"
#include "cache/types/target.h"
#include "tests/support/random_calls.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class RandomCalls : public Sandbox, public ::testing::WithParamInterface<int> {};

TEST_P(RandomCalls, AgreeWithAPlainLoop) {
  if (GetParam() % 4 == 0 && Target::native().level() > 2)
    set_env("KERNARY_MAX_CPU_TARGET", "x86-64-v2");
  std::mt19937 random(GetParam());
  const Cache cache;
  for (int round = 0; round < 70 && !HasFailure(); ++round) {
    check_against_reference(cache, random_call(random, Device::cpu()));
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomCalls, ::testing::Range(1, 5));

class EveryOp : public Sandbox, public ::testing::WithParamInterface<DType> {};

TEST_P(EveryOp, AgreesWithAPlainLoop) {
  std::mt19937 random(static_cast<unsigned>(GetParam()));
  const Cache cache;
  for (const RandomCall& call : call_to_every_op(random, Device::cpu(), GetParam())) {
    check_against_reference(cache, call);
  }
}

INSTANTIATE_TEST_SUITE_P(DTypes, EveryOp, ::testing::ValuesIn(all_dtypes),
                         ::testing::PrintToStringParamName());

class Values : public Sandbox {
 protected:
  template <class... Arguments>
  std::vector<double> run(std::string_view op, const Arguments&... arguments) {
    return values_of(cache_.op(op)(arguments...));
  }

 private:
  Cache cache_;
};

// The expected values in this suite are PyTorch's.

TEST_F(Values, ClampTellsItsBoundsApart) {
  const Tensor x = make_tensor(DType::f32, {0, 2});
  EXPECT_THAT(run("clamp", x, arg("min", 1)), ElementsAre(1, 2));
  EXPECT_THAT(run("clamp", x, arg("max", 1)), ElementsAre(0, 1));
  EXPECT_THAT(run("clamp", x, 3, 1), ElementsAre(1, 1));
  EXPECT_THAT(run("clamp", x, arg("max", NAN)), ::testing::Each(::testing::IsNan()));
}

TEST_F(Values, IntegersWrapAndStayExact) {
  EXPECT_THAT(run("add", make_tensor(DType::u8, {250}), 10), ElementsAre(4));
  EXPECT_THAT(run("lt", make_tensor(DType::u8, {43, 44}), 300), ElementsAre(1, 0));
  EXPECT_THAT(run("abs", make_tensor(DType::i8, {-128})), ElementsAre(-128));
  const Tensor big = make_tensor(DType::i64, {0x1p53});
  EXPECT_THAT(run("eq", big, std::int64_t{1} << 53), ElementsAre(1));
  EXPECT_THAT(run("eq", big, (std::int64_t{1} << 53) + 1), ElementsAre(0));
}

TEST_F(Values, ANumberThatOverflowsIsRefusedOnAHitToo) {
  const Tensor x = make_tensor(DType::i8, {1});
  EXPECT_THAT(run("clamp", x, 127), ElementsAre(127));
  EXPECT_THAT([&] { run("clamp", x, 128); }, Fails("clamp: min is 128", "overflows"));
}

TEST_F(Values, DivisionRoundsAsAsked) {
  const Tensor a = make_tensor(DType::i32, {7, -7, 7, INT32_MIN});
  const Tensor b = make_tensor(DType::i32, {2, 2, -2, -1});
  EXPECT_THAT(run("div", a, b, arg("rounding_mode", "floor")), ElementsAre(3, -4, -4, INT32_MIN));
  EXPECT_THAT(run("div", a, b, arg("rounding_mode", "trunc")), ElementsAre(3, -3, -3, INT32_MIN));
  EXPECT_THAT([&] { run("div", a, 0, arg("rounding_mode", "floor")); }, Fails("division by zero"));
  EXPECT_THAT(run("div", make_tensor(DType::f64, {1, -1, 0.3}), 0.1, arg("rounding_mode", "floor")),
              ElementsAre(9, -10, 2));
}

TEST_F(Values, AQuotientOf16BitTensorsIsRoundedBeforeItIsTruncated) {
  EXPECT_THAT(run("div", make_tensor(DType::bf16, {-3.890625}),
                  make_tensor(DType::bf16, {-0.216796875}), arg("rounding_mode", "trunc")),
              ElementsAre(18));
}

TEST_F(Values, ARemainderHasTheSignOfTheDivisor) {
  const Tensor a = make_tensor(DType::i32, {7, -7, 7, INT32_MIN, INT32_MAX});
  const Tensor b = make_tensor(DType::i32, {3, 3, -3, -1, INT32_MIN});
  EXPECT_THAT(run("remainder", a, b), ElementsAre(1, 2, -2, 0, -1));
  EXPECT_THAT(run("remainder", 5, b), ElementsAre(2, 2, -1, 0, INT32_MIN + 5));
  EXPECT_THAT(run("remainder", make_tensor(DType::i64, {-0x1p63}), -1), ElementsAre(0));
  EXPECT_THAT(run("remainder", make_tensor(DType::f32, {1, -1, 0x1p100}), 3), ElementsAre(1, 2, 1));
  for (const DType dtype : {DType::u8, DType::i32, DType::i64}) {
    EXPECT_THAT([&] { run("remainder", make_tensor(dtype, {1}), 0); }, Fails("division by zero"));
  }
}

TEST_F(Values, PowTellsANumberFromATensor) {
  const Tensor x = make_tensor(DType::i8, {2, -1, 1, 0});
  EXPECT_THAT(run("pow", x, 7), ElementsAre(-128, -1, 1, 0));
  EXPECT_THAT(run("pow", 2, x), ElementsAre(4, 0, 2, 1));
  EXPECT_THAT(run("pow", x, -1.0), ElementsAre(0.5, -1, 1, INFINITY));
  EXPECT_THAT(run("pow", x, make_tensor(DType::i8, {-1})), ElementsAre(0, -1, 1, 0));
  EXPECT_THAT([&] { run("pow", x, -1); }, Fails("negative integer powers"));
  EXPECT_THAT([&] { run("pow", x, 300); }, Fails("overflows"));
  EXPECT_THAT(run("pow", make_tensor(DType::boolean, {0, 1}), 2), ElementsAre(0, 1));

  const Tensor lowest = make_tensor(DType::f32, {-INFINITY});
  EXPECT_THAT(run("pow", lowest, 0.5), ElementsAre(::testing::IsNan()));
  EXPECT_THAT(run("pow", lowest, make_tensor(DType::f32, {0.5})), ElementsAre(INFINITY));
  EXPECT_THAT(run("pow", make_tensor(DType::f16, {1000}), 1.2345), ElementsAre(5048));
}

TEST_F(Values, EachExponentWithAFormulaOfItsOwnGivesThatPower) {
  const std::vector<std::pair<double, double>> powers = {
      {2, 16}, {3, 64}, {0.5, 2}, {-0.5, 0.5}, {-1, 0.25}, {-2, 0.0625}, {0, 1}, {1, 4}};
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::c64}) {
    for (const auto& [exponent, power] : powers) {
      EXPECT_THAT(run("pow", make_tensor(dtype, {4}), exponent), ElementsAre(power))
          << dtype << " " << exponent;
    }
  }
}

TEST_F(Values, RoundTakesHalvesToEvenAtAnyDecimal) {
  const Tensor x = make_tensor(DType::f64, {0.125, 2.5, 15, 25});
  EXPECT_THAT(run("round", x), ElementsAre(0, 2, 15, 25));
  EXPECT_THAT(run("round", x, arg("decimals", 2)), ElementsAre(0.12, 2.5, 15, 25));
  EXPECT_THAT(run("round", x, arg("decimals", -1)), ElementsAre(0, 0, 20, 20));
  EXPECT_THAT([&] { run("round", make_tensor(DType::i64, {1}), arg("decimals", 1)); },
              Fails("round", "i64"));
}

TEST_F(Values, GeluHasTwoForms) {
  const auto near = [](double value) { return ::testing::DoubleNear(value, 1e-6); };
  const Tensor x = make_tensor(DType::f32, {-1e30, -1, 2, INFINITY});
  EXPECT_THAT(run("gelu", x), ElementsAre(0, near(-0.15865525), near(1.95449974), INFINITY));
  EXPECT_THAT(run("gelu", x, arg("approximate", "tanh")),
              ElementsAre(0, near(-0.15880801), near(1.95459769), INFINITY));
}

TEST_F(Values, LerpReachesBothEndsExactly) {
  const Tensor from = make_tensor(DType::f32, {0x1p30, 1});
  const Tensor to = make_tensor(DType::f32, {1, 0x1p30});
  EXPECT_THAT(run("lerp", from, to, 0), ElementsAre(0x1p30, 1));
  EXPECT_THAT(run("lerp", from, to, 1), ElementsAre(1, 0x1p30));
}

TEST_F(Values, IntegersTruncateTheValueOfAddcmulAndAreRefusedByAddcdiv) {
  const Tensor x = make_tensor(DType::i64, {2, -3});
  EXPECT_THAT(run("addcmul", x, x, x, arg("value", 2.5)), ElementsAre(10, 15));
  EXPECT_THAT([&] { run("addcdiv", make_tensor(DType::f32, {1}), x, x); }, Fails("addcdiv", "i64"));
}

TEST_F(Values, OnlyAMultiplierKeepsItsPrecisionBesideF16) {
  EXPECT_THAT(run("mul", make_tensor(DType::f16, {0.5}), 100000.0), ElementsAre(49984));
  EXPECT_THAT(run("eq", make_tensor(DType::f16, {0.1}), 0.1), ElementsAre(1));
}

TEST_F(Values, AnyNonzeroByteIsTrue) {
  const std::vector<std::uint8_t> bytes(40, 2);
  const TensorView flags(bytes.data(), TensorMeta(DType::boolean, {40}));
  EXPECT_THAT(run("add", flags, 1), ::testing::Each(2));
}

using Loops = Sandbox;

TEST_F(Loops, GiveTheSameResultHoweverTheWorkIsSplit) {
  std::mt19937 random(1);
  const Cache cache({.parallel_for = [&](std::int64_t count, std::int64_t, const auto& work) {
    for (std::int64_t end = count; end > 0;) {
      const std::int64_t begin =
          std::max<std::int64_t>(end - static_cast<std::int64_t>(random() % ((count / 9) + 2)), 0);
      work(begin, end);
      end = begin;
    }
  }});
  const std::vector<std::array<Index, 3>> layouts = {
      // Sizes, and the strides of both inputs.
      {{{70001}, {1}, {2}}},
      {{{7, 101, 103}, {10403, 103, 1}, {103, 0, 1}}},
      {{{3, 9001, 3}, {27003, 3, 1}, {3, 0, 1}}},
      {{{25001, 3}, {3, 1}, {1, 0}}},
      {{{2, 131, 301}, {39431, 301, 1}, {39431, 1, 131}}},
  };
  for (const auto& [sizes, first, second] : layouts) {
    RandomCall call{.op = "sub", .sizes = sizes, .common = DType::i32, .result = DType::i32};
    for (const Index& strides : {first, second}) {
      const Tensor input = make_tensor(TensorMeta(DType::i32, sizes, {.strides = strides}));
      for (const Index& index : all_indices(sizes)) set_element(input, index, random() % 1000);
      call.operands.emplace_back(input);
    }
    call.out = std::get<Tensor>(call.operands[0]);  // In place, so that work done twice shows.
    check_against_reference(cache, call);
  }
}

TEST_F(Loops, AreVectorisedForEveryLayoutAndFloat) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"add(f32[N], f32[N])", "vfmadd...ps"},
      {"mul(f16[B,N], f16[N])", "vmulps"},
      {"mul(bf16[B,N], bf16[B,1])", "vmulps"},
      {"mul(f32[N,3], f32[3])", "vmulps"},
      {"mul(f64[A,B], f64[A,B]{strides=[1,A]})", "vmulpd"},
      {"mul(c64[N], c64[N])", "vmulps"},
      {"exp(f16[N])", "vfmadd...ps"},
      {"tanh(bf16[N]{strides=[*]})", "vdivps"},
      {"sigmoid(f64[N])", "vdivpd"},
      {"sqrt(i32[N])", "vsqrtps"},
      {"floor(f16[N])", "vroundps"},
      {"maximum(f16[N], f16[N])", "vcmp[a-z_]*ps"},
      {"gelu(bf16[N])", "vfmadd...ps"},
      {"sin(f64[N])", "vfmadd...pd"},
      {"pow(f32[N], f32[N])", "vdivpd"},
      {"remainder(f64[N], f64[N])", "vdivpd"},
      {"remainder(i16[N], i16[N])", "vdivps"},
  };
  std::string manifest;
  for (const auto& [guard, instruction] : cases) manifest += guard + "\n";
  bundle(manifest, "v3", {"--target", "x86-64-v3"});
  const std::vector<Json> entries = kernary({"ls", "v3", "--json"}).json_lines();
  ASSERT_EQ(entries.size(), cases.size());
  for (const auto& [guard, instruction] : cases) {
    const std::string start = guard.substr(0, guard.size() - 1);
    const auto entry = std::ranges::find_if(entries, [&](const Json& each) {
      return each["guard"].get<std::string>().starts_with(start);
    });
    const Output shown = kernary({"show", entry->at("artifact"), "--bundle", "v3"});
    EXPECT_THAT(shown.out, ::testing::ContainsRegex(instruction + "[^\n]*ymm")) << guard;
  }
}

}  // namespace
}  // namespace kernary::test
