#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Forms : public Sandbox {
 protected:
  static Op op(const std::string& source, const std::string& name = "f") {
    write("ops.cpp", source);
    return Cache({.kernels = {"ops.cpp"}}).op(name);
  }

  static Tensor matrix(std::int64_t rows, std::int64_t columns, DType dtype = DType::f32) {
    Tensor tensor = make_tensor(TensorMeta(dtype, {rows, columns}));
    for (const Index& at : all_indices(tensor.sizes()))
      set_element(tensor, at, (at[0] * columns) + at[1]);
    return tensor;
  }
};

TEST_F(Forms, AReductionTakesSeveralTensorsNumbersAndAStatus) {
  const Op f = op(R"(
#pragma kernary reduction f(Tensor x, Tensor weight, int dim, Scalar offset, bool twice) fails("a weight is negative")
template <class T> struct f {
  T offset;
  bool twice;
  struct Sums { T weighted; T weights; };
  Sums identity() { return {0, 0}; }
  Sums map(T x, T weight, Status& status) { status.fail_if(weight < 0); return {x * weight, weight}; }
  Sums combine(Sums a, Sums b) { return {a.weighted + b.weighted, a.weights + b.weights}; }
  T finish(Sums all, i64) { return (twice ? 2 : 1) * all.weighted / all.weights + offset; }
};)");
  const Tensor weights = make_tensor(DType::i32, std::vector<double>(101, 3));
  EXPECT_THAT(values_of(f(matrix(2, 101), weights, 1, 0.5, true)), ElementsAre(100.5, 302.5));
  EXPECT_EQ(values_of(f(matrix(3, 101), 2, 0, 0, false))[7], 108);
  set_element(weights, {100}, -1);
  EXPECT_THAT([&] { f(matrix(2, 101), weights, 1, 0, true); }, Fails("f: a weight is negative"));
}

TEST_F(Forms, ASumIsTheSameForAnyThreadCount) {
  const Tensor x = make_tensor(TensorMeta(DType::f32, {700, 500}));
  for (std::int64_t i = 0; i < x.numel(); ++i)
    x.data<float>()[i] = 1.0F / static_cast<float>(1 + (i * i % 1009));
  const auto backwards_one_by_one = [](std::int64_t count, std::int64_t, const auto& work) {
    while (count-- > 0) work(count, count + 1);
  };
  const Op serial = Cache({.threads = 1}).op("sum");
  const Op scattered = Cache({.parallel_for = backwards_one_by_one}).op("sum");
  for (const Index& dims : {Index{0}, Index{1}, Index{0, 1}}) {
    EXPECT_EQ(values_of(serial(x, dims)), values_of(scattered(x, dims)));
  }
}

TEST_F(Forms, ARowBodyHasItsIndexReductionsAndScanInAnyLayout) {
  const Op f = op(R"(
#pragma kernary row f(Tensor x, int dim) fails("the row is flat")
template <class T> T f(Row<T> row, T x, Status& status) {
  const T low = row.min(x);
  const T range = row.keep(row.once(row.max(x - low)));
  status.fail_if(range == 0 || (range == 1 && row.size() > 2));
  return row.cumsum(x - low) + 1000 * row.index() + row.sum(range);
})");
  for (const int dim : {0, 1}) {
    const Tensor x = matrix(40, 70, DType::i64);
    const Tensor result = f(x, dim);
    const std::int64_t length = x.sizes()[dim];
    const std::int64_t step = x.strides()[dim];
    for (const Index& at : all_indices(x.sizes())) {
      const std::int64_t i = at[dim];
      ASSERT_EQ(element(result, at).real(),
                (step * i * (i + 1) / 2) + (1000 * i) + (length * step * (length - 1)));
    }
  }
  EXPECT_THAT([&] { f(make_tensor(DType::i64, {4, 4, 4}), 0); }, Fails("f: the row is flat"));
}

constexpr auto two_results = R"(
#pragma kernary general f(T[M, K] a, i64![M] calls, Scalar<int> skip) -> (T[M] first, f64[M, K - 1] rest) \
    constant(K) body(f<K>(first, rest, a, calls, skip, m)) over(m < M)
template <int K> void f(auto first, auto rest, auto a, auto calls, i64 skip, i64 m) {
  first(m) = a(m, 0);
  for (int k = 1; k < K; ++k) rest(m, k - 1) = a(m, k) + skip;
  calls(m) += 1;
})";

TEST_F(Forms, AGeneralOpHasSeveralResultsAndWritesItsArguments) {
  const Op f = op(two_results);
  const Tensor calls = make_tensor(DType::i64, {0, 10});
  const std::vector<Tensor> results = f.run_all(matrix(2, 3, DType::f16), calls, 100);
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(to_string(results[1]), "f64[2,2]");
  EXPECT_THAT(values_of(results[0]), ElementsAre(0, 3));
  EXPECT_THAT(values_of(results[1]), ElementsAre(101, 102, 104, 105));
  f(matrix(2, 3, DType::f16), calls, 0, out(std::array{results[0], results[1]}));
  EXPECT_THAT(values_of(results[1]), ElementsAre(1, 2, 4, 5));
  EXPECT_THAT(values_of(calls), ElementsAre(2, 12));

  EXPECT_THAT([&] { f(matrix(2, 3), calls, 0); }, Fails("3 outputs", "Op::run_all"));
  const TensorView read_only(calls.data<const std::int64_t>(), {2});
  EXPECT_THAT([&] { static_cast<void>(f.run_all(matrix(2, 3), read_only, 0)); },
              Fails("calls is read-only"));
  const Output output = kernary(
      {"run", "f(f32[2,3], i64[2], 1)", "--kernels", "ops.cpp", "-o", "a.npy", "-o", "b.npy"});
  EXPECT_THAT(output.out, AllOf(HasSubstr("f32[2] in a.npy"), HasSubstr("f64[2,2] in b.npy")));
}

TEST_F(Forms, OnlyAConstantSizeCostsACompile) {
  write("ops.cpp", two_results);
  write("calls", "f(f32[M,3], i64[M], int)\nf(f32[7,3], i64[7], int)\nf(f32[M,4], i64[M], int)");
  const auto build = [] {
    return kernary({"precompile", "calls", "-o", "b", "--kernels", "ops.cpp", "--json"});
  };
  EXPECT_EQ(build().json()["artifacts"], 2);
  write("calls", "f(f32[M,N], i64[M], int)");
  EXPECT_THAT(build().err, HasSubstr("K is a constant of this op"));
}

TEST_F(Forms, AUsersOpServesListsFromABundleAlone) {
  write("ops.cpp",
        "#pragma kernary elementwise f(Tensor x, Scalar k)\nfloat f(float x, float k) { return x + "
        "k; }");
  const Cache cache({.bundles = {bundle("foreach_f([f32[A], f32[B]], float, out=[f32[A], f32[B]])",
                                        "b", {"--kernels", "ops.cpp"})},
                     .on_miss = OnMiss::error});
  const std::array list = {make_tensor(DType::f32, {1, 2}), make_tensor(DType::f32, {3})};
  cache.op("foreach_f")(list, 0.5, out(list));
  EXPECT_THAT(values_of(list[0]), ElementsAre(1.5, 2.5));
  EXPECT_THAT(values_of(list[1]), ElementsAre(3.5));
}

TEST_F(Forms, AnOutputThatOverlapsWhatItShouldNotIsRefusedUntouched) {
  const Cache cache;
  const Tensor a = matrix(2, 2);
  const Tensor b = matrix(2, 2);
  EXPECT_THAT([&] { cache.op("matmul")(a, b, out(a)); }, Fails("matmul: out overlaps self"));
  EXPECT_THAT([&] { cache.op("sum")(a, 0, out(TensorView(a.data<float>(), {2}))); },
              Fails("out overlaps self"));
  const Op neg = cache.op("foreach_neg");
  EXPECT_THAT([&] { neg(std::array{a, b}, out(std::array{b, a})); },
              Fails("out[", "overlaps self["));
  EXPECT_THAT([&] { neg(std::array{a, a}, out(std::array{b, b})); }, Fails("overlaps out["));
  const Tensor index = make_tensor(DType::i64, {1, 0});
  EXPECT_THAT([&] { cache.op("index_put")(a, std::array{index}, a, out(a)); },
              Fails("out overlaps values"));
  EXPECT_THAT(values_of(a), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(values_of(b), ElementsAre(0, 1, 2, 3));
}

TEST_F(Forms, ABadCallNamesTheOpAndTheArgument) {
  const Cache cache;
  for (const auto& bad : std::map<std::string, std::string>{
           {"sum(f32[2,3], dim=[2])",
            "sum: dim is 2, which is out of range: it must be from -2 to 1"},
           {"sum(f32[2,3], dim=[1,-1])", "sum: dim is [1,-1], which has dimension 1 twice"},
           {"mean(i32[2])", "mean: self: the dtype i32 is not supported"},
           {"softmax(f32[2], 0, i8)", "softmax: dtype: the dtype i8"},
           {"argmax(f32[2,0], 1)", "argmax: self: dimension 1 is empty"},
           {"layer_norm(f32[2,3], [4])",
            "layer_norm: self has the sizes [2,3], which do not end with the [4]"},
           {"rms_norm(f32[2,3], [3], f32[1])",
            "rms_norm: weight has the sizes [1], which are not the [3]"},
           {"matmul(f32[2,3], f32[4,5])",
            "matmul: other has the sizes [4,5], so its K is 4, but self has 3"},
           {"matmul(f32[2,3], f64[3,5])", "matmul: other is f64, but must have the dtype of self"},
           {"matmul(f32[], f32[3])", "matmul: self cannot be f32[]; its rank must be"},
           {"linear(f32[2,3], f32[4,3], f32[5])", "linear: bias has the sizes [5]"},
           {"gather(f32[2,3], 0, i64[2,4])", "gather: self has the sizes [2,3]"},
           {"index(f32[2], [i64[1], i64[1]])",
            "index: indices covers 2 dimensions, but self has 1"},
           {"index(f32[2,2], [i64[3], i64[2]])", "index: indices[1] has the sizes [2]"},
           {"index(f32[2], [f32[1]])", "index: indices[0] cannot be f32[1]"},
           {"cat([f32[2,3], f32[2,4]])", "cat: tensors[1] has the sizes [2,4]"},
           {"cat([])", "cat: tensors is empty"},
           {"foreach_add([f32[2]], [f32[2], f32[2]])",
            "foreach_add: other has 2 tensors, but self has 1"},
           {"foreach_add([f32[2], f32[2]], [f32[2], f32[3]])",
            "foreach_add: item 1: other has the sizes [3]"},
           {"foreach_sum([f32[2]])", "sum is not elementwise"},
           {"rope(f32[2,3], f32[2,3], f32[2,3])", "rope: the last size of self must be even"},
       }) {
    EXPECT_THAT([&] { static_cast<void>(cache.explain(bad.first)); }, Fails(bad.second));
  }
}

TEST_F(Forms, ABodyMustTakeWhatItWritesByReference) {
  const Op f =
      op("#pragma kernary foreach f(Tensor![] x)\ntemplate <class T> void f(T x) { x += 1; }");
  const std::array list = {make_tensor(DType::f32, {1})};
  EXPECT_THAT([&] { f(list); }, Fails("ops.cpp:1:", "element of x by reference"));
}

TEST_F(Forms, AMistakePointsAtTheAuthorsLine) {
  const std::string one = "\nvoid g(auto out, i64 i) { out(i) = 1; }";
  for (const auto& bad : std::map<std::string, std::string>{
           {"general f(T[N] x) -> T[M] body(g(out, i)) over(i < N)",
            "M is not a size of any input"},
           {"general f(T[N] x) -> U[N] body(g(out, i)) over(i < N)", "U is not a dtype"},
           {"general f(T[*A, *B] x) -> T[*A] body(g(out, 0))", "several groups"},
           {"general f(T[N] x) -> T[N] over(i < N)", "must follow body"},
           {"general f(T[N] x) -> T[N] cuda(g(out)) grid(N)", "both grid(...) and block(...)"},
           {"general f(T[N] x) body(g(x, 0))", "has no effect"},
           {"general f(T[N] x) -> T[N] body(g(out, j)) over(i < N)" + one,
            "undeclared identifier 'j'"},
           {"general f(T[N] x) -> T[N] body(g(out)) over(i < N)" + one, "no matching function"},
           {"reduction f(Tensor x) over(i < 3)", "this form has no clause 'over'"},
           {"reduction f(Tensor x)\ntemplate <class T> struct f { T identity() { return 0; } };",
            "no member named 'map'"},
           {"row f(Tensor x)\ntemplate <class T> T f(T x) { return x; }", "no matching function"},
           {"row f(Tensor x, Scalar t=2)\nfloat f(Row<f32> row, f32 x, f32 t) { return t == 1 ? x "
            ": row.max(x); }",
            "run-time condition"},
           {"row f(Tensor x)\nfloat f(Row<f32> row, f32 x) { return row.size() == 1 ? row.sum(x) : "
            "row.max(x); }",
            "run-time condition"},
           {"row f(Tensor x)\nfloat f(Row<f32> row, f32 x) { return row.cumsum(row.cumsum(x)); }",
            "one cumsum"},
           {"general f(T[N] x) -> T[N] body(g(out, i)) over(i < N) serial", "must follow cpu"},
           {"general f(T[N] x) -> T[N] cuda(g(out))", "needs either over(...)"},
           {"general f(T[N] x) -> T[N] cuda(g(out)) grid(N) block(64, 32)",
            "1024 threads, not 2048"},
           {"reduction f(Tensor x)\ntemplate <class T> struct f { auto identity() { return 0; } T "
            "map(T x) { return x; } "
            "T combine(T a, T b) { return a + b; } T finish(T a, i64) { return a; } };",
            "must return one type"},
           {"row f(Tensor[] x)", "only a foreach or general op"},
           {"elementwise f(Tensor x)", "no member named 'f'"},
           {"elementwise f(Tensor x)\nvoid f(float) {}", "as_element"},
       }) {
    EXPECT_THAT([&] { op("\n\n#pragma kernary " + bad.first)(make_tensor(DType::f32, {1})); },
                Fails("ops.cpp:3:", bad.second));
  }
  EXPECT_THAT(
      [&] {
        op("#pragma kernary general f(T[N] x) -> T[N] body(g(x, i)) over(i < N)" +
           one)(make_tensor(DType::f32, {1}));
      },
      Fails("ops.cpp:2:"));
}

}  // namespace
}  // namespace kernary::test
