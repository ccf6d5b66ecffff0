#include "cache/base/limits.h"

#include <kernary/bundle.h>
#include <sys/stat.h>

#include <thread>

#include "cache/base/text.h"
#include "cache/guard/match.h"
#include "runtime/samples/npy.h"
#include "tests/support/guards.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

class Limits : public Sandbox {
 protected:
  /// The pattern for each number from 0, which it may have as `{0}`.
  static std::string times(std::size_t count, std::string_view pattern,
                           std::string_view separator = "") {
    std::string text;
    for (std::size_t i = 0; i < count; ++i) {
      text += i == 0 ? "" : separator;
      text += pattern.find("{0}") == std::string_view::npos ? std::string(pattern)
                                                            : fmt::format(fmt::runtime(pattern), i);
    }
    return text;
  }

  static auto passes(const Limit& limit) { return Fails(limit.complaint()); }

  static auto reading_manifest(std::string text) {
    return [text = std::move(text)] {
      write("m", text);
      read_manifest("m");
    };
  }

  static auto loading_kernel(std::string text) {
    return [text = std::move(text)] {
      write("f.cpp", text);
      static_cast<void>(OpDefinition::from_file("f.cpp", "f"));
    };
  }

  const std::string declared = "#pragma kernary elementwise f(Tensor x, int n)";
};

TEST_F(Limits, OfCallsAreKept) {
  const auto parsing = [](const std::string& text) { return [=] { parse_guard(text); }; };
  EXPECT_THAT(parsing("f(" + times(65, "1,") + ")"), passes(limits::arguments));
  EXPECT_THAT(parsing("f(" + times(2, "[" + times(125'001, "1,") + "],") + ")"),
              passes(limits::list_items));
  EXPECT_THAT(parsing("f(f32[N]{strides=[" + times(33, "N", "*") + "]})"), passes(limits::factors));
  EXPECT_THAT(parsing(times(256, "f") + "()"), passes(limits::name_bytes));
  EXPECT_THAT(parsing("f('" + times(4097, "a") + "')"), passes(limits::string_bytes));
  EXPECT_THAT(parsing("f(f32[" + times(100'000, "N,") + "])"), Fails("the limit is 16"));
  EXPECT_THAT(parsing("f(" + std::string(1'000'000, '[')), Fails("a list cannot hold a list"));
}

TEST_F(Limits, AllowTenThousandTensorsWithSymbolsOfTheirOwn) {
  const Guard guard = bound("foreach_neg([" + times(10'000, "f32[N{0}]{{strides=*}}", ",") +
                            "]) where " + times(10'000, "N{0}<={0}", ","));
  const auto symbols =
      match(guard, Call(bound("foreach_neg([" + times(10'000, "f32[{0}]", ",") + "])")));
  ASSERT_TRUE(symbols);
  for (const int n : {0, 15, 16, 9'999}) EXPECT_EQ(*symbols->find(fmt::format("N{}", n)), n);
  EXPECT_EQ(symbols->find("N10000"), nullptr);
  EXPECT_THAT(
      differences(guard, Call(bound("foreach_neg([" + times(10'000, "f32[1]", ",") + "])"))),
      ElementsAre(::testing::Field(&Difference::expected, "N0<=0")));
}

TEST_F(Limits, AllowJoiningThousandsOfTensorsThatShareSymbols) {
  const OpDefinition cat = OpDefinition::built_in("cat").value();
  const Guard guard = bound("cat([" + times(1000, "f32[A], f32[B], f32[2]", ",") + "])");
  Symbols symbols;
  symbols.set("A", 30);
  symbols.set("B", 500);
  const Plan plan = make_plan(cat.overloads().front(), guard);
  EXPECT_EQ(plan.recipe.outputs.at(0).sizes.at(0).evaluate(symbols), 532'000);
  EXPECT_THAT([] { bound("cat([" + times(1001, "f32[N{0}]", ",") + "])"); },
              passes(limits::joined_terms));
}

TEST_F(Limits, OfManifestsAreKept) {
  const std::string thousand = "[" + times(1000, "{0}", ",") + "]";
  const auto with_for = [&](const std::string& call) {
    return fmt::format(R"({{"call": "{0}", "for": {{"A": {1}, "B": {1}}}}})", call, thousand);
  };
  EXPECT_THAT(reading_manifest("{\"calls\": [" + times(3, with_for("f(A, B)"), ",") + "]}"),
              passes(limits::calls));
  EXPECT_THAT(reading_manifest("{\"calls\": [" + with_for("f(A, B)" + times(300, " ")) + "]}"),
              passes(limits::file_bytes));
  EXPECT_THAT(reading_manifest("{\"calls\":" + std::string(1'000'000, '[')),
              Fails("must hold strings, not a list"));
  EXPECT_THAT(reading_manifest(R"({"calls": [{"for": {)" + times(257, "\"{0}\": [1]", ",")),
              passes(limits::json_keys));
  EXPECT_THAT(reading_manifest(times(2'000'001, "f\n")), passes(limits::calls));
  fs::resize_file("m", std::uintmax_t{1} << 30);
  EXPECT_THAT([] { read_manifest("m"); }, passes(limits::file_bytes));
}

TEST_F(Limits, AllowAHundredThousandCalls) {
  write("m", "{\"calls\": [" + times(100'000, R"x("neg(f32[{0}])\u0020")x", ",\n") + "]}");
  const Manifest manifest = read_manifest("m");
  ASSERT_EQ(manifest.calls.size(), 100'000);
  EXPECT_EQ(manifest.calls.back().text, "neg(f32[99999]) ");
  EXPECT_EQ(manifest.calls.back().line, 100'000);
}

TEST_F(Limits, OfDeclarationsAreKept) {
  const auto checking = [&](const std::string& condition) {
    return loading_kernel(declared + " check(" + condition + ", 'no')");
  };
  EXPECT_THAT(checking(times(5000, "(")), passes(limits::nesting));
  EXPECT_THAT(checking(times(5000, "!") + "n"), passes(limits::nesting));
  EXPECT_THAT(checking(times(5000, "n", "+")), passes(limits::expression_depth));
  EXPECT_THAT(checking(std::string(1'000'000, '(')), passes(limits::declaration_bytes));
  EXPECT_THAT(
      loading_kernel("#pragma kernary elementwise f(" + times(64, "Tensor x{0}", ",") + ")"),
      passes(limits::parameters));
  EXPECT_THAT(loading_kernel(times(10'001, declared + "\n")), passes(limits::declarations));
}

TEST_F(Limits, OfHeadersAreKept) {
  for (std::size_t i = 0; i <= 1000; ++i)
    write(fmt::format("{}.h", i), fmt::format("#include \"{}.h\"", i + 1));
  EXPECT_THAT(loading_kernel("#include \"0.h\"\n" + declared), passes(limits::include_depth));
  EXPECT_THAT(loading_kernel(times(1001, "#include \"{0}.h\"\n") + declared),
              passes(limits::headers));
  fs::resize_file("0.h", std::uintmax_t{1} << 30);
  EXPECT_THAT(loading_kernel("#include \"0.h\"\n" + declared), passes(limits::source_bytes));
}

TEST_F(Limits, OfRecipesAreKept) {
  const std::string deep = times(100'000, R"(["+",1,)") + "\"N\"" + times(100'000, "]");
  EXPECT_THAT(
      [&] {
        parse_recipe(
            R"({"version":1,"abi":1,"outputs":[],"launches":[],"in_place":true,"workspace_bytes":)" +
            deep + "}");
      },
      passes(limits::expression_depth));
}

TEST_F(Limits, ANpyHeaderIsNotBelieved) {
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (274877906944,)}\n";
  write("a.npy", std::string("\x93NUMPY\1\0", 8) +
                     std::string{static_cast<char>(header.size()), 0} + header);
  EXPECT_THAT([] { read_npy("a.npy"); },
              Fails("needs 1099511627776 bytes of data, and there are 0"));
  write("a.npy", std::string("\x93NUMPY\2\0\xFF\xFF\xFF\xFF", 12));
  EXPECT_THAT([] { read_npy("a.npy"); }, passes(limits::npy_header_bytes));
}

TEST_F(Limits, WhatIsNoFileIsRefused) {
  fs::create_symlink("/dev/zero", "zero.npy");
  fs::create_symlink("loop.npy", "loop.npy");
  fs::create_directory("folder.npy");
  ASSERT_EQ(::mkfifo("pipe.npy", 0600), 0);
  for (const char* path : {"zero.npy", "pipe.npy", "folder.npy"}) {
    EXPECT_THAT([&] { read_npy(path); }, Fails("not a regular file"));
  }
  for (const char* path : {"zero.npy", "pipe.npy"}) {
    EXPECT_THAT([&] { Cache({.kernels = {path}}); }, Fails("not a regular file"));
  }
  EXPECT_THAT([] { read_manifest("zero.npy"); }, Fails("not a text file"));
  EXPECT_THAT([] { read_manifest("pipe.npy"); }, Fails("a pipe that nothing writes to"));
  EXPECT_THAT([] { read_manifest("folder.npy"); }, Fails("Is a directory"));
  EXPECT_THAT([] { read_manifest("loop.npy"); }, Fails("symbolic links"));
  EXPECT_THAT([] { read_npy("loop.npy"); }, Fails("symbolic links"));
  EXPECT_THAT([] { Cache({.kernels = {"loop.npy"}}); }, Fails("symbolic links"));
}

TEST_F(Limits, AManifestMayComeThroughANamedPipe) {
  ASSERT_EQ(::mkfifo("pipe", 0600), 0);
  const std::jthread writer([] { write("pipe", "neg(f32[2])"); });
  EXPECT_EQ(read_manifest("pipe").calls.at(0).text, "neg(f32[2])");
}

}  // namespace
}  // namespace kernary::test
