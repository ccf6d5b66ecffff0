#include "compiler/frontend/declaration.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class KernelFile : public Sandbox {
 protected:
  /// Declares `f` and defines it, with `T` as a template parameter.
  static Op op(const std::string& declaration, const std::string& definition,
               const std::string& top = "") {
    write("f.cpp", top + "#pragma kernary elementwise " + declaration + "\ntemplate <class T> " +
                       definition + "\n");
    return Cache({.kernels = {"f.cpp"}}).op("f");
  }

  Tensor x = make_tensor(DType::f32, {1, 2, 4});
};

TEST_F(KernelFile, RunsScalarCodeOverBroadcastTensors) {
  const Op f = op("f(Tensor gate, Tensor up, Scalar beta=1.0)",
                  "T f(T gate, T up, T beta) { return gate / (1 + exp(-beta * gate)) * up; }");
  const std::vector<double> result = values_of(f(x, make_tensor(DType::i8, {3}), arg("beta", 0.5)));
  for (std::size_t i = 0; const double gate : {1, 2, 4}) {
    EXPECT_NEAR(result.at(i++), gate / (1 + std::exp(-0.5 * gate)) * 3, 1e-5);
  }
}

TEST_F(KernelFile, TakesEverySpellingOfAFunction) {
  const Op f = op("f(Tensor x)",
                  "__host__ __device__ T f(T x) { return exp(x) + expf(x) + std::exp(x) + "
                  "std::max<T>(x, 0) + std::numeric_limits<int8_t>::min() + fmaxf(x, 0); }",
                  "#include <cmath>\n#include <cstdint>\n");
  EXPECT_NEAR(values_of(f(x))[0], (3 * std::exp(1.0)) + 2 - 128, 1e-4);
}

TEST_F(KernelFile, GetsConstantsAndOptionals) {
  const Op f = op(
      R"(f(Tensor x, Tensor? bias=none, *, int[] terms=[], str<"a"|"b"> mode="a", bool flip=false, int? shift=none))",
      "T f(T x, Optional<T> bias, IntList terms, Choice mode, bool flip, Optional<i64> shift) {"
      "  for (i64 term : terms) x += term;"
      "  if (mode == \"b\") x *= 10;"
      "  return (flip ? -x : x) + bias.value_or(0) + shift.value_or(0); }");
  EXPECT_THAT(values_of(f(x)), ElementsAre(1, 2, 4));
  EXPECT_THAT(values_of(f(x, x, arg("terms", {5, -2}))), ElementsAre(5, 7, 11));
  EXPECT_THAT(values_of(f(x, x, arg("terms", {5, -3}))), ElementsAre(4, 6, 10));
  EXPECT_THAT(values_of(f(x, 0.5, arg("mode", "b"), arg("flip", true))),
              ElementsAre(-9.5, -19.5, -39.5));
  EXPECT_THAT(values_of(f(x, 0.5, arg("mode", "a"), arg("flip", true))),
              ElementsAre(-0.5, -1.5, -3.5));
  for (const int shift : {-1, 7})
    EXPECT_EQ(values_of(f(x, std::nullopt, arg("shift", shift)))[0], 1 + shift);
}

TEST_F(KernelFile, TakesItsResultDtypeFromAParameter) {
  const Op f = op("f(Tensor x, dtype? to=none) -> to", "T f(T x) { return x * 1.5F; }");
  EXPECT_EQ(f(x).dtype(), DType::f32);
  EXPECT_THAT(values_of(f(x, DType::i16)), ElementsAre(1, 3, 6));
}

TEST_F(KernelFile, TheFirstOverloadThatBindsWins) {
  const Op f = op(
      "f(Tensor x)", "T f(T x) { return 2; }",
      "#pragma kernary elementwise f(Tensor<int> x) body(whole)\nint whole(int) { return 1; }\n");
  EXPECT_EQ(values_of(f(make_tensor(DType::i8, {0})))[0], 1);
  EXPECT_EQ(values_of(f(x))[0], 2);
}

TEST_F(KernelFile, ReportsBadDataThroughItsStatus) {
  const Op f =
      op(R"(f(Tensor x) fails("too small", "too large"))",
         "T f(T x, Status& status) { status.fail_if(x < 0); status.fail_if(x > 9, 2); return x; }");
  EXPECT_THAT([&] { f(make_tensor(DType::f32, {1, -1})); }, Fails("f: too small"));
  EXPECT_THAT([&] { f(make_tensor(DType::f32, {10, 1})); }, Fails("f: too large"));
  EXPECT_THAT(values_of(f(make_tensor(DType::f32, {3, 1}))), ElementsAre(3, 1));
}

TEST_F(KernelFile, TakesDefinitionsAndIncludeFolders) {
  write("headers/scale.h", "#pragma once\nconstexpr float scale = FACTOR + ON;");
  const Op f = op(R"(f(Tensor x) options("-DFACTOR=2", "-DON", "-Iheaders", "-ffast-math"))",
                  "T f(T x) { return x * scale; }",
                  "#include <scale.h>\n#include \"headers/../headers/scale.h\"\n"
                  "#if 0\n#include \"absent.h\"\n#endif\n");
  EXPECT_THAT(values_of(f(x)), ElementsAre(3, 6, 12));
}

TEST_F(KernelFile, MayUseTablesAndLargeLocalArrays) {
  const Op f =
      op("f(Tensor x)",
         "T f(T x) { T zeros[100] = {}; T copy[50] = {5, 6, 7, 8, 9}; copy[int(x) + 9] = 1;"
         "  zeros[int(x)] = table[int(x)]; return zeros[2] + copy[int(x)]; }",
         "constexpr float table[] = {10, 20, 30, 40, 50};\n");
  EXPECT_THAT(values_of(f(x)), ElementsAre(6, 37, 9));
}

TEST_F(KernelFile, PragmasInCommentsAndStringsDeclareNothing) {
  const Op f = op(
      "f(Tensor x) /* -> bool */ \\\r\n  to_float // really", "T f(T x) { return x / 2; }",
      "\xEF\xBB\xBF/*\n#pragma kernary nonsense\n*/\n// #pragma kernary nonsense\n"
      "constexpr char text[] = R\"(\n#pragma kernary nonsense\n)\";\nconstexpr int big = 1'000;\n");
  EXPECT_EQ(values_of(f(make_tensor(DType::i32, {3})))[0], 1.5);
}

TEST_F(KernelFile, RefusesCodeThatCannotStandAlone) {
  const auto running = [&](const std::string& body, const std::string& top) {
    return [=, this] { op("f(Tensor x)", "T f(T x) { " + body + " }", top)(x); };
  };
  EXPECT_THAT(running("return elsewhere(x);", "float elsewhere(float);\n"),
              Fails<CompileError>("elsewhere"));
  EXPECT_THAT(running("return x + ++calls;", "int calls;\n"),
              Fails<CompileError>("mutable global"));
  EXPECT_THAT(running("return x;", "#include <vector>\n"),
              Fails<CompileError>("f.cpp:1", "'vector' file not found"));
  EXPECT_THAT(running("if (x > 0) return x;", ""), Fails<CompileError>("does not return a value"));
}

TEST_F(KernelFile, AMistakenDeclarationGivesItsFileLineAndCause) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"f(Tenser x)", "did you mean 'Tensor'"},
      {"f(Tensor x) to_flaot", "did you mean 'to_float'"},
      {"f(Tensor x, Tensor x)", "two parameters"},
      {"f(Tensor x, Tensor out)", "'out'"},
      {"f(Scalar x)", "needs a Tensor"},
      {"f(Tensor x, int n=0.5)", "must be an integer"},
      {"f(Tensor x) unpromoted(y)", "y is not a Tensor"},
      {"f(Tensor x) dtypes(f33)", "unknown dtype"},
      {R"(f(Tensor x) options("-march=native"))", "unknown option"},
      {R"(f(Tensor x) options("-DA=1\nint b;"))", "of one line"},
      {R"(f(Tensor x) options("-DA=\\"))", "backslash"},
      {R"(f(Tensor x, str? m) check(m == "a", "no"))", "only a body can compare a str"},
      {"f(Tensor x) fails(“no”)", "curly quote"},
      {"f(Tensor x) verbatim", "unknown clause"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT([declaration = text] { op(declaration, "", "\n\n"); }, Fails("f.cpp:3: ", cause));
  }
}

TEST_F(KernelFile, AMisspeltChoiceIsRefused) {
  const auto with = [](const std::string& type, const std::string& condition) {
    return op(
        "f(Tensor x, " + type + " mode)",
        "T f(T x, Choice mode) { /* mode == \"old\" */\nreturn " + condition + " ? x : -x; }");
  };
  const std::string listed = R"(str<"none"|"tanh">)";
  for (const char* condition : {R"(mode == "tahn")", R"("tahn" != mode)"}) {
    EXPECT_THAT([&] { with(listed, condition); }, Fails("f.cpp:3: ", "did you mean 'tanh'"));
  }
  EXPECT_EQ(values_of(with(listed, R"(mode == "tanh")")(x, "tanh"))[0], 1);
  EXPECT_EQ(values_of(with("str", R"(mode == "tahn")")(x, "tanh"))[0], -1);
}

TEST(Declaration, AMisspeltDtypeIsNoTypeVariable) {
  const auto first_of = [](const std::string& type) {
    return parse_declaration("general f(" + type + "![N] x) body(f(x)) over()").schema.front();
  };
  EXPECT_EQ(to_string(first_of("F32").dtypes), "f32");
  EXPECT_THAT([&] { first_of("flaot32"); }, Fails("did you mean 'float32'"));
}

TEST(Declaration, AStepsCallMayHoldAnyString) {
  EXPECT_EQ(parse_declaration(R"x(general f(T![N] x, str s) body(f(x, s == ":)")) over())x")
                .steps.at(0)
                .call,
            R"x(f(x, s == ":)"))x");
}

TEST(Declaration, ALongConditionStaysSmall) {
  std::string condition = "n == 0";
  for (int n = 2; n < 200; n += 2) condition += " || n == " + std::to_string(n);
  const Expr parsed =
      parse_declaration("elementwise f(Tensor x, int n) check(" + condition + ", 'odd')")
          .checks.at(0)
          .condition;
  for (const int n : {-2, 0, 77, 78, 198, 200}) {
    Symbols symbols;
    symbols.set("n", n);
    EXPECT_EQ(parsed.evaluate(symbols), n >= 0 && n < 200 && n % 2 == 0) << n;
  }
}

TEST_F(KernelFile, TwoFilesCannotDeclareOneOp) {
  write("ops/a.cpp", "#pragma kernary elementwise f(Tensor x)");
  write("ops/deeper/b.cu", "#pragma kernary elementwise f(Tensor x)");
  write("plain.cpp", "int x;");
  EXPECT_THAT([] { Cache({.kernels = {"ops"}}); }, Fails("a.cpp", "b.cu", "declare the op f"));
  EXPECT_THAT([] { Cache({.kernels = {"plain.cpp"}}); }, Fails("declares no op"));
  EXPECT_THAT([] { Cache({.kernels = {"absent"}}); }, Fails("absent", "No such file"));
}

TEST_F(KernelFile, EachElementHasItsOwnLocalArrays) {
  const Op f = op("f(Tensor x, Tensor i) unpromoted(i)",
                  "T f(T x, int i) { T t[4] = {x, 2 * x, 3 * x, 4 * x}; return t[i & 3]; }");
  std::vector<double> xs;
  std::vector<double> indices;
  std::vector<double> expected;
  for (int n = 0; n < 100; ++n) {
    xs.push_back(n);
    indices.push_back(n % 3);
    expected.push_back(n * (1 + (n % 3)));
  }
  EXPECT_EQ(values_of(f(make_tensor(DType::f32, xs), make_tensor(DType::i32, indices))), expected);
}

TEST_F(KernelFile, HasIncludeSeesTheUsersFiles) {
  write("config.h", "#define K 5\n");
  const Op f =
      op("f(Tensor x)", "T f(T x) { return K * x; }",
         "#if __has_include(\"config.h\") && __has_include( <cmath> ) && \\\n"
         "    !__has_include(\"absent.h\")\n#include \"config.h\"\n#else\n#define K 1\n#endif\n");
  EXPECT_EQ(values_of(f(x))[0], 5);
}

TEST_F(KernelFile, OnlyAnIncludeGuardMayEncloseADeclaration) {
  EXPECT_THAT([] { op("f(Tensor x)", "T f(T x) { return x; }\n#endif", "#if 0\n"); },
              Fails("f.cpp:2: ", "#if"));
  EXPECT_EQ(values_of(op("f(Tensor x)", "T f(T x) { return x; }\n#endif",
                         "#ifndef F_H\n#define F_H\n")(x))[0],
            1);
}

TEST_F(KernelFile, APlainFunctionIsRefusedWhereItWouldLoseValues) {
  write(
      "f.cpp",
      "#pragma kernary elementwise f(Tensor x, int n)\nfloat f(float x, int n) { return n * x; }");
  const Op f = Cache({.kernels = {"f.cpp"}}).op("f");
  EXPECT_THAT(values_of(f(make_tensor(DType::f16, {3}), 2)), ElementsAre(6));
  for (const DType dtype : {DType::i32, DType::f64}) {
    EXPECT_THAT([&] { f(make_tensor(dtype, {3}), 2); }, Fails<CompileError>("make it a template"));
  }
}

TEST_F(KernelFile, ACopyOfTheStatusIsRefused) {
  const Op f = op(R"(f(Tensor x) fails("bad"))",
                  "T f(T x, Status status) { status.fail_if(true); return x; }");
  EXPECT_THAT([&] { f(x); }, Fails<CompileError>("Status"));
}

}  // namespace
}  // namespace kernary::test
