#include <fmt/format.h>
#include <kernary/testing.h>

#include <thread>

#include "tests/support/random_calls.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Recording : public Sandbox {
 protected:
  static std::vector<std::string> generalized(const std::string& calls) {
    return kernary({"generalize", "-", "--json"}, calls).json().at("calls");
  }
};

TEST_F(Recording, HoldsEachDistinctCallWithItsNumbersKinds) {
  Cache().preload("neg(f32[1])");
  write("calls", "abs(f32[1])");
  set_env("KERNARY_RECORD", "calls");
  const Cache cache;
  const Tensor x = make_tensor(DType::f32, {1});
  for (const double alpha : {1.5, 2.5}) {
    cache.op("neg")(x);
    cache.op("add")(x, 2, arg("alpha", alpha));
    EXPECT_THAT([&] { cache.op("add")(x, "text"); }, Fails());
  }
  EXPECT_FALSE(Cache({.on_miss = OnMiss::error}).op("exp").ready(x));
  EXPECT_EQ(read("calls"),
            "abs(f32[1])\nneg(f32[1])\nadd(f32[1], int, alpha=float)\nexp(f32[1])\n");
}

TEST_F(Recording, FromManyProcessesBuildsABundleThatCoversIt) {
  set_env("KERNARY_RECORD", "calls");
  {
    std::vector<std::jthread> processes;
    for (int size = 1; size <= 8; ++size) {
      processes.emplace_back([size] {
        const Output output = kernary({"run", fmt::format("mul(f32[{}], 0.5)", size)});
        EXPECT_EQ(output.status, 0);
        EXPECT_EQ(output.err, "");
      });
    }
  }
  EXPECT_THAT(testing::read_calls("calls"),
              AllOf(::testing::SizeIs(8), testing::IsCoveredBy(bundle(read("calls")))));
}

TEST_F(Recording, GeneralizesEverySizeAndTiesOnlyThoseThatMustBeEqual) {
  EXPECT_THAT(generalized("add(f32[1,768], f32[768])\nadd(f32[8,768], f32[768])\n"
                          "add(f32[0,768], f32[768])\nmul(f16[3,3], f16[3,3])\nneg(i8[7])\n"
                          "matmul(f32[8,8], f32[8,8])"),
              ElementsAre("add(f32[A,B], f32[B], alpha=1)", "matmul(f32[A,B], f32[B,C])",
                          "mul(f16[A,B], f16[A,B])", "neg(i8[A])"));
}

TEST_F(Recording, OfOneRequestCoversOtherBatchSizesAndLengths) {
  const auto request = [](int batch, int length) {
    return fmt::format(R"(
        mul(f32[{0},{1},12]@meta, f32[1,{1},12]@meta)
        sub(f32[{0},{1},12]@meta, f32[{0},{1},12]@meta)
        add(f32[{0},3,{1},{1}]@meta, f32[{0},1,1,{1}]@meta)
        neg(f32[{0},3,{1},4]@meta{{strides=[{2},4,12,1]}})
        tanh(f32[{0},12]@meta{{strides=[{2},1]}})
        layer_norm(f32[{0},{1},12]@meta, [12]))",
                       batch, length, 12 * length);
  };
  write("calls", request(1, 3));
  EXPECT_THAT(kernary({"generalize", "calls", "-o", "m.txt"}).out,
              AllOf(HasSubstr("fixed in layer_norm(f32[A,B,12]"), HasSubstr("sizes[2] is 12")));
  write("unseen", request(1, 1) + request(5, 1) + request(1, 9) + request(4, 7));
  EXPECT_THAT(testing::read_calls("unseen"), testing::IsCoveredBy(bundle(read("m.txt"))));
}

TEST_F(Recording, GeneralizeNamesTheItemsWhoseSizesStayFixed) {
  write("g.kgraph",
        "#pragma kernary graph g(Tensor[] x) -> y\n{\ny = layer_norm(x[0], [12], x[1], x[2])\n}\n");
  write("calls", "g([f32[5,12]@meta, f32[12]@meta, f32[12]@meta])");
  EXPECT_THAT(kernary({"generalize", "calls", "-o", "m.txt", "--kernels", "g.kgraph"}).out,
              HasSubstr("  x[0]: sizes[1] is 12\n  x[1] and 1 more: sizes[0] is 12\n"));
}

TEST_F(Recording, CanNameItsKernelFiles) {
  write("logs/ops/f.cpp",
        "#pragma kernary elementwise f(Tensor x)\nfloat f(float x) { return x; }");
  write("logs/calls", "#kernels of today\n#kernels ops\nf(f32[2]@meta)\n#kernels ops\n");
  EXPECT_EQ(kernary({"precompile", "logs/calls", "-o", "b"}).status, 0);
  EXPECT_EQ(kernary({"generalize", "logs/calls", "-o", "m.txt"}).status, 0);
  EXPECT_THAT(read("m.txt"), ::testing::StartsWith("#kernels logs/ops\nf(f32[A]@meta)"));
  write("elsewhere/m.txt", kernary({"generalize", "logs/calls"}).out);
  EXPECT_EQ(kernary({"precompile", "elsewhere/m.txt", "-o", "b"}).status, 0);
}

TEST_F(Recording, GeneralizesEachLayoutAndBroadcastApart) {
  EXPECT_THAT(generalized("neg(f32[2,3])\nneg(f32[4,5])\nneg(f32[1,5])\n"
                          "neg(f32[2,3]{strides=[1,2]})\nneg(f32[4,5]{strides=[1,4]})"),
              ::testing::UnorderedElementsAre("neg(f32[A,B])", "neg(f32[A,B]{strides=[1,A]})"));
  EXPECT_THAT(generalized("mul(f32[2], f32[2])\nmul(f32[3], f32[3])\nmul(f32[2], "
                          "f32[1])\nmul(f32[3], f32[1])\nmul(f32[1], f32[1])"),
              ::testing::UnorderedElementsAre("mul(f32[A], f32[A])", "mul(f32[A], f32[1])"));
  EXPECT_THAT(generalized("neg(f32[2,3]{strides=[64,1]})\nneg(f32[4,5]{strides=[64,1]})"),
              ElementsAre("neg(f32[A,B]{strides=[*,1]})"));
  EXPECT_THAT(generalized("neg(f32[2,3]{strides=[7,1]})\nneg(f32[4,5])"),
              ElementsAre("neg(f32[A,B]{strides=[*,1]})", "neg(f32[A,B])"));
}

TEST_F(Recording, AnyGeneralizationCoversWhatItCameFrom) {
  std::mt19937 random(1);
  const auto tensor = [&](const Index& sizes) {
    Index own = sizes;
    for (std::int64_t& size : own) size = random() % 5 == 0 ? 1 : size;
    const Index strides =
        std::vector<Index>{{}, {}, {1, own[0]}, {9, 1}, {0, 1}, {2 * own[1], 2}}.at(random() % 6);
    return to_string(TensorMeta(DType::f32, own, {.strides = strides, .device = Device::meta()}));
  };
  std::string calls;
  for (int round = 0; round < 600; ++round) {
    const Index sizes = {static_cast<std::int64_t>(random() % 7),
                         static_cast<std::int64_t>(random() % 7)};
    calls += "mul(" + tensor(sizes) + ", " + tensor(sizes) + ")\n";
  }
  write("calls", calls);
  ASSERT_EQ(kernary({"generalize", "calls", "-o", "m.txt"}).status, 0);
  EXPECT_LT(testing::read_calls("m.txt").size(), 200);
  EXPECT_THAT(testing::read_calls("calls"), testing::IsCoveredBy(bundle(read("m.txt"))));
}

}  // namespace
}  // namespace kernary::test
