#include "compiler/plan/plan.h"

#include "compiler/plan/operands.h"
#include "tests/support/guards.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Planning : public Sandbox {
 protected:
  TensorMeta output(const std::string& call) { return cache_.explain(call).outputs.at(0); }

  void check_every_row(const std::string& file, std::size_t count) {
    const std::vector<Json> rows = oracle_rows(file);
    ASSERT_EQ(rows.size(), count);
    for (const Json& row : rows) {
      SCOPED_TRACE(row.dump());
      if (row.contains("error")) {
        EXPECT_THAT([&] { output(row["call"]); }, Fails());
      } else {
        check_output(output(row["call"]), row);
      }
    }
  }

  static std::string loops(std::string_view text) {
    const Guard guard = bound(text);
    const OpDefinition op = Catalog({}, {}).resolve(guard.op);
    Operands operands(op.overloads()[op.bind(guard).overload], guard);
    operands.write_results(operands.nest.sizes, operands.order_like_inputs());
    simplify_loops(operands.nest);
    return to_string(operands.nest.sizes);
  }

  static Plan plan(std::string_view text) {
    const Guard guard = bound(text);
    const OpDefinition op = Catalog({}, {}).resolve(guard.op);
    return make_plan(op.overloads()[op.bind(guard).overload], guard);
  }

 private:
  static void check_output(const TensorMeta& meta, const Json& row) {
    EXPECT_EQ(to_string(meta.dtype()), row["dtype"].get<std::string>());
    EXPECT_EQ(Json(std::vector(meta.sizes().begin(), meta.sizes().end())), row["sizes"]);
    for (std::size_t dim = 0; row.contains("strides") && dim < meta.rank(); ++dim) {
      if (row["strides"][dim].is_null()) continue;
      EXPECT_EQ(meta.strides()[dim], row["strides"][dim]);
    }
  }

  Cache cache_;
};

TEST_F(Planning, LaysOutResultsAsPyTorchDoes) { check_every_row("elementwise.jsonl", 1423); }

TEST_F(Planning, PromotesAsPyTorchDoes) { check_every_row("promotion.jsonl", 640); }

TEST_F(Planning, ReducesAsPyTorchDoes) { check_every_row("reductions.jsonl", 398); }

TEST_F(Planning, OrdersAndCoalescesLoops) {
  EXPECT_EQ(loops("neg(f32[2,1,3,4])"), "[24]");
  EXPECT_EQ(loops("neg(f32[2,3,4]{strides=[1,8,2]})"), "[24]");
  EXPECT_EQ(loops("add(f32[B,T,768], f32[768])"), "[768,B*T]");
  EXPECT_EQ(loops("neg(f32[2,3], out=f32[2,3]{strides=[1,2]})"), "[2,3]");
}

TEST_F(Planning, LetsOnlyA0DimCpuInputStandBesideAnotherDevice) {
  EXPECT_EQ(output("add(f32[], f32[3]@cuda:1)").device(), Device::cuda(1));
  EXPECT_EQ(output("add(f32[3]@meta, f32[])").device(), Device::meta());
  for (const char* call : {"add(f32[1], f32[3]@cuda)", "add(f32[]@cuda:0, f32[3]@cuda:1)",
                           "add(f32[]@cuda, f32[3])", "neg(f32[]@cuda, out=f32[])"}) {
    EXPECT_THAT([&] { output(call); }, Fails("is on")) << call;
  }
}

TEST_F(Planning, RefusesWhatPyTorchRefusesAndSaysWhy) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"add(f32[2,3], f32[4])", "other has the sizes [4], which do not broadcast with [2,3]"},
      {"add(f32[4294967296,1], f32[4294967296])", "overflow"},
      {"add(i32[2], i32[2], alpha=0.5)", "alpha is a float"},
      {"add(f32[2], f32[2], alpha=true)", "alpha cannot be true"},
      {"add(i8[2], i8[2], alpha=128)", "overflows"},
      {"clamp(u8[2], max=256)", "overflows"},
      {"clamp(f32[2])", "is missing"},
      {"sub(f32[2], bool[2])", "other cannot be bool[2]"},
      {"neg(bool[2])", "bool is not supported"},
      {"lt(c64[2], 1)", "c64 is not supported"},
      {"where(f32[2], 1, 2)", "condition cannot be f32[2]"},
      {"mul(f16[2], c64[])", "complex32"},
      {"add(f32[2], 1, out=i32[2])", "cannot be cast"},
      {"add(i32[2], 1, out=bool[2])", "cannot be cast"},
      {"neg(f32[2], out=f64[2])", "must be exactly f32"},
      {"neg(f32[2], out=f32[3])", "out has the sizes [3]"},
      {"neg(f32[2], out=2)", "must be a tensor"},
      {"neg(f32[2], out=f32[2]{strides=[0]})", "overlaps itself"},
      {"neg(f32[3,3], out=f32[3,3]{strides=[2,1]})", "overlaps itself"},
      {"neg(f32[2]{keys=[SparseCPU]})", "SparseCPU is not supported"},
      {"neg(f32[2]{keys=[QuantizedCPU]})", "QuantizedCPU is not supported"},
      {"neg(f32[2]{keys=[CPU,ZeroTensor]})", "ZeroTensor is not supported"},
      {"neg(f32[2]{keys=[CUDA]})", "do not fit the device"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(([this, call = text] { output(call); }), Fails(cause)) << text;
  }
}

TEST_F(Planning, RefusesAGuardThatTheOpCouldNotAlwaysServe) {
  for (const char* guard : {"add(f32[A], f32[B])", "add(f32[A], f32[3])", "add(f32[*], f32[*])"}) {
    EXPECT_THAT([&] { plan(guard); }, Fails("do not broadcast", "symbol")) << guard;
  }
  EXPECT_THAT([] { plan("neg(f32[A], out=f32[B])"); }, Fails("out has the sizes"));
  EXPECT_THAT([] { plan("neg(f32[A], out=f32[A]{strides=[0]})"); }, Fails("overlaps itself"));
}

}  // namespace
}  // namespace kernary::test
