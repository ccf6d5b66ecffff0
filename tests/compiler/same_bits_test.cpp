// A row's result depends on nothing but the row and the target.

#include <algorithm>

#include "tests/support/row_layouts.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

struct RowCase {
  std::string op;
  DType dtype;
};

class SameBits : public Sandbox, public ::testing::WithParamInterface<RowCase> {};

void backwards_one_by_one(std::int64_t count, std::int64_t /*grain*/,
                          const std::function<void(std::int64_t, std::int64_t)>& work) {
  while (count-- > 0) work(count, count + 1);
}

TEST_P(SameBits, InAnyBatchLayoutAndThreadFromTheJitOrABundle) {
  const auto& [op, dtype] = GetParam();
  write("ops.cpp", centred_scan_source);
  const fs::path symbolic =
      bundle(symbolic_row_guards(op, dtype, Device()), "b", {"--kernels", "ops.cpp"});
  const std::vector caches = {
      Cache({.kernels = {"ops.cpp"}, .threads = 1}),
      Cache({.kernels = {"ops.cpp"}, .parallel_for = backwards_one_by_one}),
      Cache({.dir = "empty", .bundles = {symbolic}, .on_miss = OnMiss::error})};
  std::mt19937 random(13);
  const auto between = [&](std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  // Each range of lengths has a loop of its own.
  for (const Index& sizes :
       {Index{between(1024, 1100), between(2, 7)}, Index{between(1024, 1100), between(8, 128)},
        Index{between(2, 64), between(8, 128)}, Index{between(65, 150), between(129, 1100)},
        Index{between(2, 7), between(129, 8192)}, Index{between(8, 12), between(16384, 30000)}}) {
    check_rows_keep_their_bits(random, caches, op, TensorMeta(dtype, sizes));
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, SameBits,
                         ::testing::Values(RowCase{"sum", DType::f32}, RowCase{"mean", DType::c128},
                                           RowCase{"var", DType::f64},
                                           RowCase{"softmax", DType::f32},
                                           RowCase{"centred_scan", DType::f64}),
                         [](const auto& each) { return each.param.op; });

using RowOrder = Sandbox;

TEST_F(RowOrder, IsTheSameWhetherOrNotTheGuardKnowsTheStrides) {
  const Cache jit;
  const Cache bundled({.dir = "empty",
                       .bundles = {bundle("sum(f32[A,B,C]{strides=*})")},
                       .on_miss = OnMiss::error});
  const Index sizes = {7, 19, 45};
  std::mt19937 random(3);
  std::normal_distribution<float> normal;
  std::vector<std::size_t> order = {0, 1, 2};
  do {
    for (const std::int64_t padding : {0, 2}) {
      Index strides(3);
      for (std::int64_t stride = 1; const std::size_t dim : order) {
        strides[dim] = stride;
        stride *= sizes[dim] + padding;
      }
      const Tensor x = make_tensor(TensorMeta(DType::f32, sizes, {.strides = strides}));
      for (const Index& at : all_indices(sizes)) set_element(x, at, normal(random));
      EXPECT_EQ(values_of(jit.op("sum")(x)), values_of(bundled.op("sum")(x))) << to_string(x);
    }
  } while (std::ranges::next_permutation(order).found);
}

}  // namespace
}  // namespace kernary::test
