// A kernel must not be able to kill the process that calls it.

#include <pthread.h>

#include <functional>

#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Safety : public Sandbox {
 protected:
  /// The op `f` of a kernel file with this text.
  static Op op_from(const std::string& source) {
    write("f.cpp", source);
    return Cache({.kernels = {"f.cpp"}}).op("f");
  }

  static Op binary_op(const std::string& statements, const std::string& helpers = "") {
    return op_from(helpers +
                   "\n#pragma kernary elementwise f(Tensor a, Tensor b)\n"
                   "template <class T> T f(T a, T b) { " +
                   statements + " }");
  }

  static Tensor ints(const std::vector<double>& values) { return make_tensor(DType::i32, values); }
};

TEST_F(Safety, ADivisionByZeroIsAnErrorInAnyLane) {
  for (const char* statement : {"return a / b;", "return a % b;"}) {
    const Op f = binary_op(statement);
    for (const DType dtype : {DType::u8, DType::i32, DType::u64}) {
      const Tensor sevens = make_tensor(dtype, std::vector<double>(67, 7));
      for (const std::int64_t place : {0, 41, 66}) {
        const Tensor divisors = make_tensor(dtype, std::vector<double>(67, 3));
        set_element(divisors, {place}, 0);
        EXPECT_THAT([&] { f(sevens, divisors); }, Fails("division by zero")) << dtype << place;
      }
      EXPECT_THAT(values_of(f(sevens, 3)), ::testing::Each(statement[9] == '/' ? 2 : 1));
    }
  }
}

TEST_F(Safety, TheLowestValueDividedByMinusOneWraps) {
  const Tensor a = ints({INT32_MIN, 7, -7});
  const Tensor b = ints({-1, -1, 2});
  EXPECT_THAT(values_of(binary_op("return a / b;")(a, b)), ElementsAre(INT32_MIN, -7, -3));
  EXPECT_THAT(values_of(binary_op("return a % b;")(a, b)), ElementsAre(0, 0, -1));
}

TEST_F(Safety, ADivisionThatIsGuardedOrNotYetReachedIsNoError) {
  EXPECT_THAT(values_of(binary_op("return b == 0 ? -1 : a / b;")(ints({6, 6}), ints({0, 2}))),
              ElementsAre(-1, 3));
  const Op share = op_from(
      "#pragma kernary row f(Tensor x)\n"
      "i32 f(Row<i32> row, i32 x) { return row.sum(100 * x / row.sum(x)); }");
  EXPECT_THAT(values_of(share(ints({0, 1, 2}))), ElementsAre(99, 99, 99));
}

TEST_F(Safety, ADivisionIsCheckedWhereverItIsWritten) {
  const auto expect_checked = [](const Op& f) {
    EXPECT_THAT(values_of(f(ints({6, 9}), ints({2, 3}))), ElementsAre(3, 3));
    EXPECT_THAT([&] { f(ints({6, 9}), ints({2, 0})); }, Fails("division by zero"));
  };
  expect_checked(binary_op("return g(a, b);",
                           "__attribute__((noinline)) int g(int a, int b) { return a / b; }"));
  expect_checked(binary_op("return (a > 0 ? g : h)(a, b);",
                           "int g(int a, int b) { return a / b; } int h(int, int) { return 0; }"));
  expect_checked(binary_op("return (Vector<T>(a) / Vector<T>(b))[1];"));
  expect_checked(op_from(
      "#pragma kernary general f(T[N] a, T[N] b) -> T[N] body(f(out, a, b, i)) over(i < N)\n"
      "void f(auto out, auto a, auto b, i64 i) { out(i) = a(i); out(i) /= b(i); }"));
  const Op by_constant = op_from(
      "#pragma kernary elementwise f(Tensor a, int b)\ni64 f(i64 a, i64 b) { return a / b; }");
  EXPECT_THAT([&] { by_constant(ints({1}), 0); }, Fails("division by zero"));
}

TEST_F(Safety, AStackThatIsTooLargeOrUnboundedDoesNotCompile) {
  const auto run = [](const std::string& statements, const std::string& helpers = "") {
    return [=] { return values_of(binary_op(statements, helpers)(ints({12}), ints({8}))); };
  };
  const auto with_array = [](const std::string& size) {
    return "T s[" + size + "]; for (T i = 0; i < a; ++i) s[i] = i * i; return s[b];";
  };
  EXPECT_THAT(run(with_array("50000"))(), ElementsAre(64));
  EXPECT_THAT(run(with_array("4000000")), Fails("KB of stack", "320 KB"));
  EXPECT_THAT(run(with_array("a")), Fails("known only at run time"));
  EXPECT_THAT(run("return *static_cast<T*>(__builtin_alloca(a));"), Fails("run time"));
  const std::string helper =
      "__attribute__((noinline)) int g(int a, int b) { using T = int; " + with_array("50000") + "}";
  EXPECT_THAT(run("a = g(a, b) - 52; " + with_array("50000"), helper), Fails("KB of stack"));
  EXPECT_THAT(run("return g(a);", "int g(int n) { return n < 2 ? n : g(n - 1) - g(n - 2); }"),
              Fails("calls itself"));
  // A tail call is a loop.
  EXPECT_THAT(run("return g(a, b);", "int g(int a, int b) { return b == 0 ? a : g(b, a % b); }")(),
              ElementsAre(4));
}

void run_on_small_stack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 128 << 10);
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST_F(Safety, TheBuiltInsWithTheLargestFramesRunOnASmallStack) {
  const Cache cache;
  for (const DType dtype : {DType::f32, DType::f64}) {
    const auto blank = [&](const Index& sizes) { return make_tensor(TensorMeta(dtype, sizes)); };
    const Tensor square = blank({200, 200});
    const Tensor row = blank({1, 200});
    const Tensor long_rows = blank({2, 100000});
    const Tensor heads = blank({1, 40, 64});
    const Tensor image = blank({1, 8, 20, 20});
    run_on_small_stack([&] {
      cache.op("matmul")(square, square);
      cache.op("matmul")(row, square);
      cache.op("linear")(square, square);
      cache.op("softmax")(long_rows, 1);
      cache.op("softmax")(long_rows, 0);
      cache.op("add")(square, make_tensor(TensorMeta(dtype, {200, 200}, {.strides = {1, 200}})));
      cache.op("scaled_dot_product_attention")(heads, heads, heads);
      cache.op("conv2d")(image, blank({8, 8, 3, 3}));
      if (dtype == DType::f32)
        cache.op("winograd_conv2d")(image, blank({1, 4, 4, 8, 16}), arg("features", 8));
    });
  }
  EXPECT_GE(cache.stats().compiles, 16);
}

}  // namespace
}  // namespace kernary::test
