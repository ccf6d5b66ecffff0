// What reaches the body of an elementwise op, a reduction or a row op, and what it may return.

#include <array>
#include <limits>

#include "tests/support/reference.h"
#include "tests/support/sandbox.h"
#include "tests/support/several_results.h"

namespace kernary::test {
namespace {

class ScalarBodies : public Sandbox {
 protected:
  static Cache cache_of(const std::string& source) {
    write("ops.cpp", source);
    return Cache({.kernels = {"ops.cpp"}});
  }
};

TEST_F(ScalarBodies, MayReturnSeveralResults) {
  check_several_results(cache_of(several_results_source), Device());
}

TEST_F(ScalarBodies, MustReturnOneValueForEachResult) {
  const Cache cache = cache_of(R"(
#pragma kernary elementwise f(Tensor x) -> (Tensor, Tensor, Tensor)
auto f(float x) { return results(x, x); }
#pragma kernary elementwise g(Tensor x) -> (Tensor, Tensor)
auto g(float x) { return results(x, -x); })");
  const Tensor x = make_tensor(DType::f32, {1, 2});
  const Tensor y = make_tensor(DType::f32, {0, 0});
  EXPECT_THAT([&] { static_cast<void>(cache.op("f").run_all(x)); },
              Fails("ops.cpp:2:", "one value for each declared result"));
  EXPECT_THAT([&] { cache.op("g")(x, out(std::array{y})); }, Fails("the op has 2 results"));
  EXPECT_THAT([&] { cache.op("g")(x, out(std::array{y, y})); }, Fails("overlaps out["));
}

TEST_F(ScalarBodies, GetANumberExactlyIfTheirParameterHoldsIt) {
  const Cache cache = cache_of(R"(
#pragma kernary elementwise each(Tensor x, Scalar<int> seed) -> i64
template <class T> i64 each(T, i64 seed) { return seed; }
#pragma kernary elementwise plain(Tensor x, Scalar seed) -> i64
i64 plain(float, i64 seed) { return seed; }
#pragma kernary row along(Tensor x, Scalar<int> seed) -> i64
template <class T> i64 along(Row<T>, T, i64 seed) { return seed; }
#pragma kernary reduction over(Tensor x, Scalar<int> seed) -> i64
template <class T> struct over {
  i64 seed;
  T identity() const { return 0; }
  T map(T x) const { return x; }
  T combine(T a, T b) const { return a + b; }
  i64 finish(T, i64) const { return seed; }
};
#pragma kernary elementwise real(Tensor x, Scalar k) -> f64
template <class T> f64 real(T, f64 k) { return k; }
#pragma kernary elementwise promoted(Tensor x, Scalar k) -> f64
template <class T> f64 promoted(T, T k) { return k; })");
  const Tensor x = make_tensor(DType::f32, {1});
  for (const std::int64_t seed : {std::int64_t{1700000001}, (std::int64_t{1} << 62) + 1,
                                  std::numeric_limits<std::int64_t>::max()}) {
    for (const char* name : {"each", "plain", "along", "over"}) {
      EXPECT_EQ(*cache.op(name)(x, seed).data<std::int64_t>(), seed) << name;
    }
    const std::vector<Tensor> items = cache.op("foreach_each").run_all(std::array{x}, seed);
    EXPECT_EQ(*items.at(0).data<std::int64_t>(), seed);
  }
  EXPECT_THAT(values_of(cache.op("real")(x, 0.1)), ElementsAre(0.1));
  EXPECT_THAT(values_of(cache.op("promoted")(x, 0.1)), ElementsAre(0.1F));
}

TEST_F(ScalarBodies, ACheckedNumberMustFitTheDtypeOfTheCall) {
  const Cache cache = cache_of(R"(
#pragma kernary elementwise fill(Tensor x, Scalar value) checked(value)
#pragma kernary elementwise wide(Tensor x, Scalar value) -> f32 checked(value) precise(value) body(fill)
template <class T> T fill(T, T value) { return value; })");
  const Op fill = cache.op("fill");
  const auto filled = [&](DType dtype, auto value) {
    return values_of(fill(make_tensor(dtype, {0}), value)).front();
  };
  constexpr double infinity = std::numeric_limits<double>::infinity();
  EXPECT_EQ(filled(DType::f16, 65504.0), 65504);
  EXPECT_EQ(filled(DType::f16, -infinity), -infinity);
  EXPECT_EQ(filled(DType::f64, 1e300), 1e300);
  EXPECT_EQ(filled(DType::u8, -1), 255);
  EXPECT_THAT([&] { filled(DType::f16, -1e9); }, Fails("fill: value is", "overflows"));
  EXPECT_THAT([&] { filled(DType::f16, 70000); }, Fails("fill: value is 70000"));
  EXPECT_THAT([&] { filled(DType::f32, 1e39); }, Fails("fill: value is"));
  EXPECT_THAT([&] { filled(DType::i8, 128); }, Fails("fill: value is 128"));
  const Tensor half = make_tensor(DType::f16, {0});
  EXPECT_THAT(values_of(cache.op("wide")(half, 1e9)), ElementsAre(1e9));
  EXPECT_THAT([&] { cache.op("wide")(half, 1e39); }, Fails("wide: value is"));
}

TEST_F(ScalarBodies, ALongSumStaysAccurateInEveryLoop) {
  // Added one by one in f32, these would be wrong in the second digit.
  constexpr std::int64_t length = 1 << 21;
  const std::vector<float> tenths(length + 64, 0.1F);
  const Cache cache = cache_of(R"(
#pragma kernary row total(Tensor x, int dim) -> f32
template <class T> T total(Row<T> row, T x) { return row.sum(x); })");
  const double exact = static_cast<double>(0.1F) * length;
  for (const Index& strides : {Index{0, 1}, Index{1, 0}}) {
    const TensorView rows(tenths.data(), {8, length}, {.strides = strides});
    EXPECT_NEAR(*cache.op("sum")(rows, 1).data<float>(), exact, exact * 1e-6);
    EXPECT_NEAR(*cache.op("total")(rows, 1).data<float>(), exact, exact * 1e-6);
  }
}

}  // namespace
}  // namespace kernary::test
