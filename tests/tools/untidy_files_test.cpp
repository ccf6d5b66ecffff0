#include <kernary/bundle.h>

#include <clocale>
#include <locale>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/samples/npy.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

namespace kernary::test {
namespace {

class UntidyFiles : public Sandbox {
 protected:
  static std::string replaced(std::string_view text, char old, std::string_view fresh) {
    return join(text, "",
                [&](char c) { return c == old ? std::string(fresh) : std::string(1, c); });
  }

  /// The same bytes, as other systems and editors save them.
  static std::vector<std::string> savings_of(const std::string& text) {
    return {"\uFEFF" + text, replaced(text, '\n', "\r\n"), replaced(text, '\n', "\r")};
  }

  /// Those, and the text with blanks that do not show.
  static std::vector<std::string> typings_of(const std::string& text) {
    std::vector<std::string> all = savings_of(text);
    all.insert(all.end(), {text.substr(0, text.size() - 1), replaced(text, ' ', "\t"),
                           replaced(text, ' ', "\u00A0"), replaced(text, '\n', " \t\n\u00A0")});
    return all;
  }

  static std::string in_utf16(std::string_view ascii) {
    return "\xFF\xFE" + join(ascii, "", [](char c) { return std::string{c, '\0'}; });
  }

  /// Each call's line, and its text as Kernary prints it.
  static std::vector<std::string> calls_in(const std::string& manifest) {
    write("m", manifest);
    std::vector<std::string> calls;
    for (const auto& [text, line, comment] : read_manifest("m").calls) {
      calls.push_back(fmt::format("{} {}", line, to_string(parse_guard(text))));
    }
    return calls;
  }
};

TEST_F(UntidyFiles, OfCallsGiveTheSameCallsAndLines) {
  for (const std::string& text :
       typings_of("# it's mine\nneg(f32[2]) # one\n\nmul(I8[N], 1.5) where N<9\n")) {
    EXPECT_THAT(calls_in(text), ElementsAre("2 neg(f32[2])", "4 mul(i8[N], 1.5) where N<=8"))
        << text;
  }
}

TEST_F(UntidyFiles, InJsonGiveTheSameCallsAndLines) {
  const std::string json = R"x(// Not "neg(f32[2])".
{"calls": [ /* nor "this",
 */ {"for": {"T": ["f16", "i8"]},
     "call": "abs(T[])"}, # it's two
  "f(\"\u0061//\/*\")",
  "neg(f32[2])"]}
)x";
  for (const std::string& text : typings_of(json)) {
    EXPECT_THAT(calls_in(text),
                ElementsAre("4 abs(f16[])", "4 abs(i8[])", "5 f(\"a///*\")", "6 neg(f32[2])"))
        << text;
  }
}

TEST_F(UntidyFiles, ThatCannotBeReadNameTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {in_utf16("neg(f32[2])"), "m is in UTF-16"},
      {in_utf16("neg(f32[2])").substr(2), "or is in UTF-16"},
      {"{\n“calls”: []}", "m:2: not valid JSON: it has the curly quote “"},
      {"{\n'calls': []}", "m:2: not valid JSON: its strings need double quotes"},
      {"{\"calls\": [\"a\", // last\n]}", "m:2: not valid JSON: remove the comma before ']'"},
      {"{\"calls\": [],\n}", "m:2: not valid JSON: remove the comma before '}'"},
      {"{\"calls\": [],\n\"c\\u0061lls\": []}", "m:2: the key 'calls' is given twice"},
      {"{\"calls\": [\n\"caf\xE9\"]}", "m:2: not valid JSON"},
      {"{\"calls\": [] /* open", "m:1: not valid JSON"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT([manifest = text] { calls_in(manifest); }, Fails(cause));
  }
}

TEST_F(UntidyFiles, GivenToExplainGetTheSameAnswers) {
  const std::string calls = "neg(f32[2])\n\n# two\nabs( i8[3] )\nnope\n";
  const Output clean = kernary({"explain", "-"}, calls);
  EXPECT_THAT(clean.out, HasSubstr("abs(i8[3]) -> i8[3]"));
  for (const std::string& text : typings_of(calls)) {
    const Output output = kernary({"explain", "-"}, text);
    EXPECT_EQ(output.out, clean.out);
    EXPECT_THAT(output.err, HasSubstr("line 5: expected '('"));
  }
  EXPECT_THAT(kernary({"explain", "-"}, in_utf16(calls)).err, HasSubstr("is in UTF-16"));
}

TEST_F(UntidyFiles, CountALineEndThatTwoReadsShareOnce) {
  constexpr std::size_t lines = 40'000;
  const std::string text = " " + replaced(std::string(lines, '\n'), '\n', "\r\n") + "nope";
  EXPECT_THAT(kernary({"explain", "-"}, text).err, HasSubstr("line 40001: "));
}

TEST_F(UntidyFiles, OfKernelsStillHitTheirBundle) {
  const std::string header = "// Half.\n#define K \\\n  0.5F\n";
  const std::string source =
      "// Mine.\n#include \"k.h\"\n#pragma kernary elementwise f(Tensor x) \\\n  to_float "
      "check(1, \"one \\\nline\")\nfloat f(float x) { return K * x; }\n";
  write("k.h", header);
  write("f.cpp", source);
  const fs::path built = bundle("f(i8[N])", "f.kbundle", {"--kernels", "f.cpp"});
  const Tensor x = make_tensor(DType::i8, {3});
  const auto run = [&](std::vector<fs::path> kernels, OnMiss on_miss) {
    return values_of(
        Cache({.bundles = {built}, .kernels = std::move(kernels), .on_miss = on_miss}).op("f")(x));
  };
  EXPECT_THAT(run({}, OnMiss::error), ElementsAre(1.5));
  for (std::size_t i = 0; i < typings_of(source).size(); ++i) {
    write("k.h", typings_of(header)[i]);
    write("f.cpp", typings_of(source)[i]);
    EXPECT_THAT(run({"f.cpp"}, i < savings_of(source).size() ? OnMiss::error : OnMiss::compile),
                ElementsAre(1.5))
        << i;
  }
  write("k.h", in_utf16(header));
  EXPECT_THAT([&] { run({"f.cpp"}, OnMiss::compile); }, Fails("f.cpp:2: ", "k.h is in UTF-16"));
}

TEST_F(UntidyFiles, OfTensorsAreNotMisread) {
  write("text.npy", replaced(read(data_path("npy/f32.npy")), '\n', "\r\n"));
  EXPECT_THAT([] { read_npy("text.npy"); }, Fails("line ends were changed"));
  write("zip.npy", "PK\3\4 and so on");
  EXPECT_THAT([] { read_npy("zip.npy"); }, Fails("zip archive"));
}

/// Turkish has a decimal comma, and its `I` is not the capital of `i`.
TEST_F(UntidyFiles, MeanTheSameInAHostsLocale) {
  if (!fs::exists("/usr/share/i18n/locales/tr_TR"))
    GTEST_SKIP() << "the package locales is not installed";
  ASSERT_EQ(spawn({"localedef", "-i", "tr_TR", "-f", "ISO-8859-9", root() / "tr_TR"}).status, 0);
  set_env("LOCPATH", root().string());
#ifdef __SANITIZE_ADDRESS__
  const std::locale turkish = [] {
    const __lsan::ScopedDisabler disabler;  // glibc leaks its copy of LOCPATH.
    return std::locale("tr_TR");
  }();
#else
  const std::locale turkish("tr_TR");
#endif
  const std::unique_ptr<const std::locale, void (*)(const std::locale*)> restorer(
      &turkish, [](const std::locale*) { std::locale::global(std::locale::classic()); });
  std::locale::global(turkish);  // It sets C's too.
  ASSERT_NE(std::tolower('I'), 'i');

  EXPECT_THAT(calls_in(R"x({"calls": [{"call": "mul(INT8[10000], X)", "for": {"X": [1234.5]}}]})x"),
              ElementsAre("1 mul(i8[10000], 1234.5)"));
  EXPECT_THAT([] { static_cast<void>(Cache().op("INDEX_PUT")); },
              Fails("did you mean 'index_put'"));
  write("f.cpp",
        "#pragma kernary elementwise f(Tensor x, Scalar a=0.25, int n=10000)\n"
        "float f(float x, float a, int n) { return x * a + n; }");
  const Op f = Cache({.kernels = {"f.cpp"}}).op("f");
  EXPECT_THAT(values_of(f(make_tensor(DType::f32, {2}))), ElementsAre(10000.5));
  EXPECT_THAT(values_of(read_npy(data_path("npy/f32.npy"))), ElementsAre(1, 2, 3, 4, 5, 6));
}

}  // namespace
}  // namespace kernary::test
