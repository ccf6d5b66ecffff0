#include <random>

#include "tests/support/guards.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

std::string canonical(std::string_view text) { return to_string(bound(text)); }

/// An op with a parameter of every type.
Guard bound_to_every_type(std::string_view text) {
  using enum ParameterType;
  Schema schema;
  for (const auto& [name, type] : {std::pair("tensors", tensor_list),
                                   {"dims", integer_list},
                                   {"mode", string},
                                   {"dtype", dtype},
                                   {"device", device},
                                   {"flag", boolean},
                                   {"count", integer},
                                   {"weight", tensor},
                                   {"eps", scalar}}) {
    schema.push_back({.name = name, .type = type, .optional = true, .default_value = None{}});
  }
  return bind(parse_guard(text), {&schema, 1}).guard;
}

TEST(Notation, CanonicalTextIsUnchanged) {
  for (const char* text : {
           "add(f32[2,3], f32[3], alpha=2)",
           "neg(bf16[8,3]@cuda:0{strides=[1,8],requires_grad})",
           "neg(f32[]{keys=[CPU,Negative,ADInplaceOrView]})",
           "neg(f32[B,T,768]) where 1<=B<=64, T%8==0",
           "add(f32[N]{requires_grad=*,keys=*}, f32[N], alpha=float)",
           "neg(f32[*,N]@cuda{strides=[2*N,*]}, out=f32[0,N]@meta) where N>=3",
           "mul(c128[4]{strides=[-1]}, -inf)",
           "div(i8[1], 1e-07, rounding_mode=\"floor\")",
       }) {
    EXPECT_EQ(canonical(text), text);
  }
}

TEST(Notation, SpellingsOfOneCallAgree) {
  const std::string usual = "add(f32[2], f16[2], alpha=1)";
  EXPECT_EQ(canonical(" add ( torch.float32[2]@cpu{strides=[1]} , half[2], ) "), usual);
  EXPECT_EQ(canonical("add(other=np.float16[2]{requires_grad=false}, input=float32[2], out=None)"),
            usual);
  EXPECT_EQ(canonical("neg(f32[B,A]) where B<9, 0<B, A%4==0, A%6==2"),
            "neg(f32[B,A]) where A%12==8, 1<=B<=8");
}

TEST(Notation, TakesCapitalDtypesAndUnusualBlanks) {
  EXPECT_EQ(
      canonical("\uFEFFadd(F32[2,\u00A03],\tTorch.BFloat16[3]\u202F, alpha\u3000=\u20092\u200B)"),
      "add(f32[2,3], bf16[3], alpha=2)");
}

TEST(Notation, RemaindersCombineAsASearchFinds) {
  for (std::int64_t value = 0; value < 60; value += 7) {
    for (std::int64_t a = 1; a <= 12; ++a) {
      for (std::int64_t b = 1; b <= 12; ++b) {
        Constraint both;
        both.require_remainder(a, value % a);
        both.require_remainder(b, value % b);
        for (std::int64_t n = 0; n < a * b; ++n) {
          ASSERT_EQ(both.accepts(n), n % a == value % a && n % b == value % b) << a << " " << b;
        }
      }
    }
  }
  // One less than each modulus is one less than their product.
  EXPECT_EQ(canonical("neg(f32[N]) where N%3000000000==2999999999, N%3000000001==3000000000"),
            "neg(f32[N]) where N%9000000003000000000==9000000002999999999");
}

TEST(Notation, ARefusalSaysWhatAnyOverloadWouldTake) {
  EXPECT_THAT([] { bound("matmul(f32[], f32[3])"); }, Fails("its rank must be 1 or more, not 0"));
  EXPECT_THAT([] { bound("matmul(f32[3], f32[])"); }, Fails("other", "must be 1 or more, not 0"));
  EXPECT_THAT([] { bound("linear(f32[3], f32[2,2,3])"); }, Fails("must be 1 or 2, not 3"));
}

TEST(Notation, DefaultStridesSkipSizesOfZero) {
  EXPECT_EQ(canonical("neg(f32[2,0,3]{strides=[3,3,1]})"), "neg(f32[2,0,3])");
}

TEST(Notation, WildcardsAreTheSameWhateverOrderTheArgumentsCameIn) {
  EXPECT_EQ(bound("add(other=f32[*], self=f32[*,*])"), bound("add(f32[*,*], f32[*])"));
}

TEST(Notation, TheParameterDecidesWhatABareWordMeans) {
  const Guard guard =
      bound_to_every_type("op([f32[2], i8[]], 3, bool, bool, cuda:1, true, -4, bool, int)");
  EXPECT_EQ(to_string(guard),
            "op(tensors=[f32[2], i8[]], dims=[3], mode=\"bool\", dtype=bool, device=cuda:1, "
            "flag=true, count=-4, weight=bool, eps=int)");
  EXPECT_EQ(guard["dtype"], Value(DType::boolean));
  EXPECT_EQ(guard["weight"], Value(Number::any(Kind::boolean)));
  EXPECT_EQ(bound_to_every_type(to_string(guard)), guard);
}

TEST(Notation, AnyFloatAndAnyStringRoundTrip) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    const auto real = std::bit_cast<double>(random());
    if (std::isnan(real)) continue;
    std::string text;
    for (int i = 0; i < 6; ++i)
      text += std::string_view("a\"'\\n\n\r\t #,)\x01\xC3\xA9\xFF")[random() % 16];
    if (round % 4 == 0) text += ".npy";
    const Guard guard{"op", {{"eps", Number::of(real)}, {"mode", text}}, {}};
    ASSERT_EQ(parse_guard(lines_of(to_string(guard) + " # a comment").at(0).text), guard);
  }
}

TEST(Notation, DamagedTextIsRefusedOrRoundTrips) {
  const std::string sound =
      "add(f32[B,3]@cuda:1{strides=[1,2*B],keys=[CUDA]}, 2.5, alpha=int) where 1<=B<9, B%2==0";
  std::mt19937 random(2);
  int accepted = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string text = sound;
    text.replace(random() % text.size(), random() % 3,
                 std::string(random() % 2, sound[random() % sound.size()]));
    std::optional<Guard> guard;
    try {
      guard = bound(text);
    } catch (const Error&) {
      continue;
    }
    ++accepted;
    ASSERT_EQ(bound(to_string(*guard)), *guard) << text;
  }
  EXPECT_GT(accepted, 100);
}

TEST(Notation, MistakesAreNamedWithTheirPlace) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"neg(f32[2,3)", "expected ',' or ']', not ')' (column 12"},
      {"neg(f32[2]", "the text ends"},
      {"neg(flaot32[2])", "did you mean 'float32'? (column 5"},
      {"neg(f32[-1])", "cannot be negative"},
      {"neg(f32[2]@gpu)", "unknown device 'gpu'"},
      {"neg(f32[2]{stride=[1]})", "did you mean 'strides'"},
      {"neg(f32[2]{strides=[1,1]})", "rank is 1, so it needs 1 stride, not 2"},
      {"neg(f32[4294967296,4294967296])", "overflow"},
      {"neg(f32[3]{strides=[4611686018427387904]})", "overflow"},
      {"neg(f32[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1])", "the limit is 16"},
      {"mul(f32[2], 99999999999999999999)", "overflows"},
      {"gelu(f32[2], approximate=“tanh”)", "the curly quote “; type a straight one (column 26"},
      {"neg(‘a.npy’)", "the curly quote ‘"},
      {"mul(f32[2], −1)", "the dash −; type a plain -"},
      {"mul(f32[2], +-1)", "not a number"},
      {"neg(f32[2×3])", "'×' (U+00D7)"},
      {"neg(f32[2]\xE9)", "0xe9, which is not UTF-8 (column 11 of `neg(f32[2]\\xe9)`"},
      {R"(neg("C:\data\a.npy"))", "unknown escape"},
      {R"(gelu(f32[2], approximate="tanh\x00"))", "NUL"},
      {"neg(f32[2]) extra", "expected 'where' or the end"},
      {"negg(f32[2])", "did you mean 'neg'"},
      {"add(f32[2])", "other is missing"},
      {"add(f32[2], f32[2], 2)", "too many positional"},
      {"add(f32[2], f32[2], alhpa=2)", "did you mean 'alpha'"},
      {"add(f32[2], f32[2], self=f32[2])", "self is given twice"},
      {"add(alpha=2, f32[2])", "cannot follow a named one"},
      {"div(f32[2], 2, rounding_mode=up)", R"(must be "trunc" or "floor")"},
      {"neg(f32[N]) where N<0", "nothing can match"},
      {"neg(f32[N]) where 1<=N<=7, N%8==0", "nothing can match"},
      {"neg(f32[N]) where N%2==0, N%4==1", "no value has both"},
      {"neg(f32[N]) where N%0==0", "no value has"},
      {"neg(f32[N]) where M<4", "in no size or stride"},
      {"neg(f32[N]{strides=[S*T]})", "more than one symbol"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT([call = text] { bound(call); }, Fails(cause)) << text;
  }
}

}  // namespace
}  // namespace kernary::test
