// What a graph compiles to, and what it refuses. tests/python/test_graphs.py checks its values.

#include <random>

#include "cache/guard/notation.h"
#include "compiler/codegen/program.h"
#include "compiler/frontend/catalog.h"
#include "compiler/graph/memory.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Graphs : public Sandbox {
 protected:
  static void declare(const std::string& signature, const std::string& body) {
    write("g.kgraph", "#pragma kernary graph g" + signature + "\n{\n" + body + "\n}\n");
  }

  static Variant compiled(const std::string& call) {
    const std::vector<fs::path> files = {"g.kgraph"};
    const OpDefinition op = Catalog(files, {}).resolve("g");
    const Plan plan = make_plan(op.overloads().front(), op.bind(parse_guard(call)).guard);
    return make_variants(op, plan, Target::parse("x86-64-v3")).front();
  }

  static std::size_t launches(const std::string& body) {
    declare("(f32[B, 64] x, f32[64, 64] w) -> y", body);
    return compiled("g(f32[B,64], f32[64,64])").recipe.launches.size();
  }

  static Variant layers(int count) {
    std::string body = "y = x\n";
    for (int i = 0; i < count; ++i) {
      body += fmt::format("y = layer_norm(add(y, linear(gelu(linear(y, w)), w)), [64], eps={})\n",
                          0.001 * (i + 1));
    }
    declare("(f32[B, 64] x, f32[64, 64] w) -> y", body);
    return compiled("g(f32[100,64], f32[64,64])");
  }
};

TEST_F(Graphs, ElementwiseOpsJoinTheirNeighbours) {
  const std::size_t product = launches("y = linear(x, w)");
  const std::size_t reduction = launches("y = sum(x, dim=[1])");
  EXPECT_EQ(launches("y = tanh(add(mul(x, 0.3), neg(x)))"), 1);
  EXPECT_EQ(launches("y = relu(reshape(exp(x), [-1, 8, 8]))"), 1);
  EXPECT_EQ(launches("y = neg(softmax(mul(x, 0.3), dim=1))"), launches("y = softmax(x, dim=1)"));
  EXPECT_EQ(launches("y = sqrt(sum(mul(x, x), dim=[1]))"), reduction);
  EXPECT_EQ(launches("y = add(x, relu(linear(x, w)))"), product);
}

TEST_F(Graphs, ABroadcastResultIsNotComputedAgainForEachRow) {
  EXPECT_EQ(launches("y = add(x, exp(select(w, 0, 0)))"), 2);
}

TEST_F(Graphs, ViewsAndUnusedCallsLaunchNothing) {
  EXPECT_EQ(launches("unused = linear(x, w)\ny = neg(narrow(transpose(x, 0, 1), 0, 3, 5))"), 1);
}

TEST_F(Graphs, MoreLayersTakeNoMoreProgramsOrWorkspace) {
  const Variant few = layers(3);
  const Variant many = layers(30);
  EXPECT_EQ(many.recipe.launches.size(), 10 * few.recipe.launches.size());
  EXPECT_EQ(many.programs.size(), few.programs.size());
  EXPECT_EQ(many.recipe.workspace_bytes, few.recipe.workspace_bytes);
}

TEST_F(Graphs, AMistakeIsNamedWithItsLine) {
  for (const auto& [line, message] : std::vector<std::pair<std::string, std::string>>{
           {"y = sofmax(x)", "softmax"},
           {"y = neg(z)", "unknown name 'z'"},
           {"y = x + w", "call an op such as add"},
           {"y = neg(x", "')'"},
           {"y = g(x, w)", "itself"},
           {"y, z = neg(x)", "2 names for 1 value"},
           {"y = neg(x, out=x)", "not marked with !"},
           {"y = reshape(w, [5, 5])", "do not hold as many elements"},
           {"y = narrow(w, 0, 60, 5)", "is not within the size 64"},
           {"y = permute(w, [0, 0])", "once"},
           {"y = layer_norm(transpose(x, 0, 1), [B])", "must be known when compiling"},
           {"y = weight(\"w\")", "no weights"}}) {
    EXPECT_THAT([&] { launches("t = 1\n" + line); }, Fails("g.kgraph:4", message)) << line;
  }
  EXPECT_THAT([] { launches("z = neg(x)"); }, Fails("no tensor is assigned to the result y"));
}

TEST_F(Graphs, AWrongDtypeRankOrSizeIsNamed) {
  declare("(f32[B, 4] x) -> y", "y = neg(x)");
  const Op g = Cache({.bundles = {bundle("g(f32[B,4])", "g.kbundle", {"--kernels", "g.kgraph"})},
                      .on_miss = OnMiss::error})
                   .op("g");
  fs::remove("g.kgraph");
  EXPECT_EQ(g(make_tensor(TensorMeta(DType::f32, {1, 4}))).numel(), 4);
  EXPECT_THAT([&] { g(make_tensor(TensorMeta(DType::f64, {2, 4}))); }, Fails("dtype", "f64"));
  EXPECT_THAT([&] { g(make_tensor(TensorMeta(DType::f32, {4}))); }, Fails("rank"));
  EXPECT_THAT([&] { g(make_tensor(TensorMeta(DType::f32, {2, 5}))); }, Fails("x: sizes are [2,5]"));
}

TEST(GraphSizes, TheNormalFormKeepsEveryValue) {
  std::mt19937 random(1);
  const std::function<Expr(int)> draw = [&](int depth) -> Expr {
    if (depth == 0) {
      return random() % 2 == 0 ? Expr::symbol(random() % 2 == 0 ? "A" : "B")
                               : Expr(static_cast<std::int64_t>(random() % 9) - 2);
    }
    const Expr left = draw(depth - 1);
    const Expr right = draw(static_cast<int>(random() % depth));
    const Expr divisor = random() % 2 == 0 ? Expr::symbol("B") : Expr(1 + (random() % 4));
    return std::array{left + right,
                      left - right,
                      left * right,
                      ceil_divide(left, divisor),
                      Expr::apply(Expr::Operator::modulo, left, divisor),
                      max(left, right),
                      is_less(left, right),
                      is_equal(left, right)}[random() % 8];
  };
  for (int i = 0; i < 500; ++i) {
    SizeTable table;
    const Expr formula = draw(3);
    const Expr normal = table.expanded(Expr(table.product(formula)));
    for (const std::int64_t a : {0, 1, 6}) {
      for (const std::int64_t b : {1, 2, 5}) {
        const auto value = [&](const std::string& name) { return Expr(name == "A" ? a : b); };
        ASSERT_EQ(normal.substituted(value).number(), formula.substituted(value).number())
            << "formula " << i << " at " << a << ", " << b;
      }
    }
  }
}

TEST(GraphMemory, BlocksThatAreInUseTogetherNeverOverlap) {
  std::mt19937 random(2);
  std::vector<Lifetime> blocks;
  for (std::size_t i = 0; i < 60; ++i) {
    const Expr symbol = std::array{Expr(1), Expr::symbol("A"), Expr::symbol("B")}[random() % 3];
    blocks.push_back({symbol * Expr(1 + (random() % 100)), i, i + (random() % 6)});
  }
  SizeTable table;
  const MemoryPlan plan = plan_memory(blocks, table);
  for (const std::int64_t a : {0, 1, 1000}) {
    const auto value = [&](const Expr& formula) {
      return formula.substituted([&](const std::string& name) { return Expr(name == "A" ? a : 7); })
          .number();
    };
    const auto end = [&](std::size_t i) { return value(plan.offsets[i] + blocks[i].bytes); };
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      EXPECT_EQ(value(plan.offsets[i]) % 64, 0);
      EXPECT_LE(end(i), value(plan.bytes));
      for (std::size_t j = i + 1; j <= blocks[i].last && j < blocks.size(); ++j)
        EXPECT_TRUE(end(i) <= value(plan.offsets[j]) || end(j) <= value(plan.offsets[i]));
    }
  }
}

}  // namespace
}  // namespace kernary::test
