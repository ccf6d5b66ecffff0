#include <cfenv>
#include <cmath>
#include <numeric>
#include <random>

#include "cache/types/target.h"
#include "tests/support/reference.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using Real = long double;

/// Near its zeros below -2, only the absolute error is small.
Real lifted_lgamma(Real x, Real /*y*/) {
  int sign = 0;
  return ::lgammal_r(x, &sign) + (x > -11 && x < -2 ? 100 : 0);
}

struct Function {
  const char* expression;
  Real (*reference)(Real, Real);
  double most_f32_ulps;
  double most_f64_ulps;
};

#define UNARY(name, ...)                                                \
  Function {                                                            \
    #name "(x)", [](Real x, Real) { return std::name(x); }, __VA_ARGS__ \
  }
#define BINARY(name, ...)                                                       \
  Function {                                                                    \
    #name "(x, y)", [](Real x, Real y) { return std::name(x, y); }, __VA_ARGS__ \
  }
constexpr std::array functions = {
    UNARY(exp, 1.1, 1.1),
    UNARY(exp2, 0.6, 1.3),
    UNARY(expm1, 1.7, 2.2),
    UNARY(log, 1.1, 1.1),
    UNARY(log2, 1.7, 1.7),
    UNARY(log10, 1.7, 1.7),
    UNARY(log1p, 1.2, 1.2),
    UNARY(tanh, 1.3, 1.3),
    UNARY(sinh, 1.7, 1.7),
    UNARY(cosh, 1.7, 1.7),
    UNARY(erf, 1.5, 3.3),
    UNARY(sin, 1.7, 1.7),
    UNARY(cos, 1.7, 1.7),
    UNARY(tan, 0.6, 3.7),
    UNARY(sqrt, 0.501, 0.501),
    UNARY(round, 0, 0),
    UNARY(rint, 0, 0),
    UNARY(floor, 0, 0),
    UNARY(asin, 2.4, 2.4),
    UNARY(acos, 1.3, 1.3),
    UNARY(atan, 0.6, 2.6),
    UNARY(asinh, 2, 2),
    UNARY(acosh, 2.2, 2.2),
    UNARY(atanh, 2, 2),
    UNARY(cbrt, 1, 1),
    UNARY(erfc, 0.7, 6),
    UNARY(tgamma, 0.6, 6),
    UNARY(logb, 0, 0),
    BINARY(remainder, 0, 0),
    BINARY(fdim, 0.501, 0.501),
    Function{"exp10(x)", [](Real x, Real) { return std::pow(10.0L, x); }, 0.6, 1.3},
    Function{"x > -11 && x < -2 ? lgamma(x) + 100 : lgamma(x)", lifted_lgamma, 0.6, 5},
    BINARY(pow, 0.6, 1.5),
    BINARY(hypot, 0.6, 1.5),
    BINARY(atan2, 0.6, 2.6),
    BINARY(fmod, 0, 0),
    Function{"rsqrt(x)", [](Real x, Real) { return 1 / std::sqrt(x); }, 1.5, 1.5},
    Function{"detail::exp_of_nonpositive(-abs(x))",
             [](Real x, Real) { return std::exp(-std::abs(x)); }, 1.3, 1.3}};

/// Every pair of special values, then every magnitude, then the ranges where most calls are.
template <class T>
std::array<std::vector<T>, 2> samples() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> special = {
      0, 1, 2, 3, T(0.5), T(2.5), T(88.7), T(103.9), T(709.7), T(745.1), T(M_PI),
      // The closest that a double comes to a multiple of pi/2.
      sizeof(T) == 8 ? T(0x1.6ac5b262ca1ffp+849L) : T(0x1.f37c8ap+95), Limits::min(),
      Limits::denorm_min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()};
  for (std::size_t i = special.size(); i-- > 0;) special.push_back(-special[i]);
  std::array<std::vector<T>, 2> columns;
  for (const T x : special) {
    columns[0].insert(columns[0].end(), special.size(), x);
    columns[1].insert(columns[1].end(), special.begin(), special.end());
  }
  std::mt19937_64 random(1);
  for (int i = 0; i < 3000; ++i) {
    for (std::vector<T>& column : columns) {
      column.push_back(std::bit_cast<T>(
          static_cast<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>(random())));
      for (const T reach : {T(1), T(4), T(100), T(750)})
        column.push_back(std::uniform_real_distribution<T>(-reach, reach)(random));
    }
    columns[0].push_back(std::uniform_real_distribution<T>(0.5, 2)(random));
    columns[1].push_back(std::uniform_real_distribution<T>(-1000, 1000)(random));
    // Where reducing an angle or a dividend cancels most, on both sides of the short path's limit.
    columns[0].push_back(static_cast<T>(static_cast<Real>(random() >> (38 + (i % 24))) * M_PI_2l));
    columns[1].push_back(T(M_PI_2));
  }
  // An even sweep of the binades around 1, where most functions change their method.
  for (int i = 0; i < 40000; ++i) {
    columns[0].push_back(std::exp2(static_cast<T>(i) / 8000 - 2));
    columns[1].push_back(std::uniform_real_distribution<T>(-40, 40)(random));
  }
  return columns;
}

template <class T>
double ulps_between(T actual, Real exact) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded) || std::isnan(actual))
    return std::isnan(rounded) == std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(rounded) != std::signbit(actual)) return INFINITY;
  if (std::isinf(rounded)) return actual == rounded ? 0 : INFINITY;
  using Limits = std::numeric_limits<T>;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(actual - exact), Limits::digits - 1 - exponent));
}

constexpr std::array rounding_modes = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};

template <class Work>
auto in_rounding_mode(int mode, Work work) {
  std::fesetround(mode);
  auto result = work();
  std::fesetround(FE_TONEAREST);
  return result;
}

/// In a directed mode, a result that overflows may be the largest number, and a zero has no set
/// sign.
template <class T>
double directed_ulps_between(T actual, Real exact) {
  constexpr T largest = std::numeric_limits<T>::max();
  if (std::isfinite(exact) && std::abs(exact) > largest) exact = std::copysign(largest, exact);
  if (std::isfinite(exact) && std::isinf(actual)) actual = std::copysign(largest, actual);
  if (actual == 0 || exact == 0) actual = std::copysign(actual, static_cast<T>(exact));
  return ulps_between(actual, exact);
}

/// Runs on each x86-64 level, because they differ in fused multiply-add and f16 instructions.
class Prelude : public Sandbox, public ::testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    if (const auto lack = Target::parse(GetParam()).missing_feature())
      GTEST_SKIP() << "this CPU lacks " << *lack;
    set_env("KERNARY_MAX_CPU_TARGET", GetParam());
  }

  template <class T>
  static void check_accuracy() {
    std::string source =
        "#pragma kernary elementwise f(Tensor x, Tensor y, int which)\n"
        "template <class T> T f(T x, T y, i64 which) {\n";
    for (std::size_t i = 0; i < functions.size(); ++i) {
      source +=
          "if (which == " + std::to_string(i) + ") return " + functions.at(i).expression + ";\n";
    }
    write("f.cpp", source + "return 0; }");
    const Op f = Cache({.kernels = {"f.cpp"}}).op("f");
    const auto [xs, ys] = samples<T>();
    for (std::size_t which = 0; which < functions.size(); ++which) {
      const Function& function = functions.at(which);
      std::vector<Real> exact(xs.size());
      std::ranges::transform(xs, ys, exact.begin(), function.reference);
      const TensorView x(xs.data(), {std::ssize(xs)});
      const TensorView y(ys.data(), {std::ssize(ys)});
      for (const int mode : rounding_modes) {
        const Tensor result = in_rounding_mode(mode, [&] { return f(x, y, which); });
        const T* actual = result.data<T>();
        const auto error = mode == FE_TONEAREST ? ulps_between<T> : directed_ulps_between<T>;
        std::pair<double, std::size_t> worst;
        for (std::size_t i = 0; i < xs.size(); ++i) {
          // The reference itself may overflow.
          const bool overflows = std::isinf(exact[i]) && std::isfinite(xs[i]) && xs[i] != 0 &&
                                 std::abs(actual[i]) == std::numeric_limits<T>::max();
          if (mode == FE_TONEAREST || !overflows)
            worst = std::max(worst, {error(actual[i], exact[i]), i});
        }
        const double bound = sizeof(T) == 4 ? function.most_f32_ulps : function.most_f64_ulps;
        EXPECT_LE(worst.first, mode == FE_TONEAREST || bound == 0 ? bound : (2 * bound) + 2)
            << function.expression << " at " << xs[worst.second] << ", " << ys[worst.second]
            << " is " << actual[worst.second] << " in rounding mode " << mode;
      }
    }
  }

  template <class T>
  static void check_fma() {
    write("f.cpp",
          "#pragma kernary elementwise f(Tensor a, Tensor b, Tensor c)\n"
          "template <class T> T f(T a, T b, T c) { return fma(a, b, c); }");
    const Op f = Cache({.kernels = {"f.cpp"}}).op("f");
    const auto columns = samples<T>();
    const std::vector<T>& as = columns[0];
    const std::vector<T>& bs = columns[1];
    const auto view = [](const std::vector<T>& all) {
      return TensorView(all.data(), {std::ssize(all)});
    };
    // Addends that are unrelated, that cancel, and that lie near or far below the product's end.
    for (const T factor : {T(0), T(-1), T(-0.999), T(0x1p-24), T(-0x1p-53), T(0x1p24), T(0x1p53)}) {
      std::vector<T> cs(as.size());
      for (std::size_t i = 0; i < cs.size(); ++i)
        cs[i] = factor == 0 ? bs[i * 7 % bs.size()] : as[i] * bs[i] * factor;
      for (const int mode : rounding_modes) {
        const auto mismatches = [&] {
          const Tensor result = f(view(as), view(bs), view(cs));
          std::vector<std::array<T, 3>> wrong;
          for (std::size_t i = 0; i < cs.size(); ++i) {
            const T expected = std::fma(as[i], bs[i], cs[i]);
            const T actual = result.data<T>()[i];
            if (std::isnan(expected) ? !std::isnan(actual) : actual != expected)
              wrong.push_back({as[i], bs[i], cs[i]});
          }
          return wrong;
        };
        ASSERT_THAT(in_rounding_mode(mode, mismatches), IsEmpty()) << "rounding mode " << mode;
      }
    }
  }
};

TEST_P(Prelude, F32MathsIsWithinItsStatedError) { check_accuracy<float>(); }

TEST_P(Prelude, F64MathsIsWithinItsStatedError) { check_accuracy<double>(); }

TEST_P(Prelude, FmaRoundsOnce) {
  check_fma<float>();
  check_fma<double>();
}

TEST_P(Prelude, IntegerQuotientsAreExactAroundEveryMultiple) {
  std::mt19937 random(1);
  std::vector<std::int32_t> dividends;
  std::vector<std::int32_t> divisors;
  for (int i = 0; i < 3000; ++i) {
    const auto divisor = static_cast<std::int32_t>(random() >> (1 + (i % 30)) | 2);
    const std::int32_t multiple = (INT32_MAX - 1) / divisor * divisor;
    dividends.insert(dividends.end(), {multiple - 1, multiple, multiple + 1, 1 - multiple});
    divisors.insert(divisors.end(), 4, i % 2 == 0 ? divisor : -divisor);
  }
  const Tensor quotients = Cache().op("div")(TensorView(dividends.data(), {std::ssize(dividends)}),
                                             TensorView(divisors.data(), {std::ssize(divisors)}),
                                             arg("rounding_mode", "trunc"));
  for (std::size_t i = 0; i < dividends.size(); ++i) {
    ASSERT_EQ(quotients.data<std::int32_t>()[i], dividends[i] / divisors[i]) << i;
  }
}

TEST_P(Prelude, ComplexFunctionsHaveTheLimitsOfC) {
  const std::vector<std::pair<std::string, Exact (*)(Exact)>> ops = {
      {"exp", [](Exact z) { return std::exp(z); }},
      {"log", [](Exact z) { return std::log(z); }},
      {"sin", [](Exact z) { return std::sin(z); }},
      {"cos", [](Exact z) { return std::cos(z); }},
      {"sqrt", [](Exact z) { return std::sqrt(z); }}};
  constexpr std::array parts = {0.0F,  -0.0F,  1.0F,     -2.0F,     1e-30F,
                                89.0F, -3e38F, INFINITY, -INFINITY, NAN};
  std::vector<std::complex<float>> inputs;
  for (const float re : parts) {
    for (const float im : parts) inputs.emplace_back(re, im);
  }
  const Cache cache;
  for (const auto& [name, reference] : ops) {
    const Tensor result = cache.op(name)(TensorView(inputs.data(), {std::ssize(inputs)}));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      std::complex<float> actual = result.data<std::complex<float>>()[i];
      Exact exact = reference(inputs[i]);
      if (!std::isfinite(inputs[i].real()) || !std::isfinite(inputs[i].imag())) {
        // C leaves many of these signs open.
        actual = {std::abs(actual.real()), std::abs(actual.imag())};
        exact = {std::abs(exact.real()), std::abs(exact.imag())};
      }
      EXPECT_LE(std::max(ulps_between(actual.real(), exact.real()),
                         ulps_between(actual.imag(), exact.imag())),
                6)
          << name << inputs[i] << " is " << actual << ", not " << exact;
    }
  }
}

TEST_P(Prelude, EveryHalfWidensExactlyAndEveryTieRoundsToEven) {
  const Op mul = Cache().op("mul");
  constexpr std::int64_t count = 65536;
  std::vector<std::uint16_t> patterns(count);
  std::iota(patterns.begin(), patterns.end(), 0);
  const auto same = [](Exact a, Exact b) {
    return std::isnan(a.real()) ? std::isnan(b.real())
                                : a == b && std::signbit(a.real()) == std::signbit(b.real());
  };
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const TensorView halves(patterns.data(), TensorMeta(dtype, {count}));
    const Tensor wide = mul(halves, make_tensor(DType::f32, {1}));
    for (std::int64_t i = 0; i < count; ++i)
      ASSERT_TRUE(same(element(wide, {i}), element(halves, {i}))) << i;

    const Tensor narrow = make_tensor(halves);
    for (const double factor : {1.0, 1.5, 0.5, 0.3}) {
      const Tensor product = mul(wide, factor);
      mul(wide, factor, out(narrow));
      for (std::int64_t i = 0; i < count; ++i) {
        ASSERT_TRUE(same(element(narrow, {i}), cast_to(dtype, element(product, {i}))))
            << i << " " << factor;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Levels, Prelude, ::testing::Values("x86-64-v2", "x86-64-v3", "x86-64-v4"));

}  // namespace
}  // namespace kernary::test
