#include <kernary/checks.h>

#include <cfloat>
#include <cmath>
#include <stdexcept>

#include "runtime/backends/cuda/transfer.h"
#include "tests/support/random_calls.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

using Real = long double;

template <class T>
T logistic(T x) {
  return T(1) / (T(1) + std::exp(-x));
}

/// The ops that complex numbers share with real ones.
template <class T>
std::optional<T> shared_formula(const std::string& op, T a, T b, T c, T alpha) {
  if (op == "add") return a + (alpha * b);
  if (op == "sub") return a - (alpha * b);
  if (op == "mul") return a * b;
  if (op == "div") return a / b;
  if (op == "addcmul") return a + (alpha * b * c);
  if (op == "addcdiv") return a + (alpha * b / c);
  if (op == "lerp") return std::abs(c) < 0.5L ? a + (c * (b - a)) : b - ((T(1) - c) * (b - a));
  if (op == "eq") return a == b;
  if (op == "ne") return a != b;
  if (op == "isnan") return std::isnan(std::real(a)) || std::isnan(std::imag(a));
  if (op == "logical_not") return a == T(0);
  if (op == "logical_and") return a != T(0) && b != T(0);
  if (op == "logical_or") return a != T(0) || b != T(0);
  if (op == "neg") return -a;
  if (op == "abs") return std::abs(a);
  if (op == "reciprocal") return T(1) / a;
  if (op == "sqrt") return std::sqrt(a);
  if (op == "rsqrt") return T(1) / std::sqrt(a);
  if (op == "exp") return std::exp(a);
  if (op == "log") return std::log(a);
  if (op == "sin") return std::sin(a);
  if (op == "cos") return std::cos(a);
  if (op == "tanh") return std::tanh(a);
  if (op == "sigmoid") return logistic(a);
  if (op == "silu") return a * logistic(a);
  if (op == "swiglu") return a * logistic(a) * b;
  return std::nullopt;
}

Exact complex_formula(const std::string& op, Exact a, Exact b) {
  if (op == "expm1") return std::exp(a) - 1.0L;
  if (op == "log1p") return std::log(a + 1.0L);
  if (op == "pow") return std::exp(b * std::log(a));
  throw std::logic_error("no complex formula for " + op);
}

Real real_formula(const std::string& op, Real a, Real b) {
  if (op == "lt") return a < b ? 1 : 0;
  if (op == "le") return a <= b ? 1 : 0;
  if (op == "gt") return a > b ? 1 : 0;
  if (op == "ge") return a >= b ? 1 : 0;
  if (op == "bitwise_and") return std::llround(a) & std::llround(b);
  if (op == "bitwise_or") return std::llround(a) | std::llround(b);
  if (op == "bitwise_xor") return std::llround(a) ^ std::llround(b);
  if (op == "sign") return std::isnan(a) || a == 0 ? 0 : std::copysign(1.0L, a);
  if (op == "floor") return std::floor(a);
  if (op == "ceil") return std::ceil(a);
  if (op == "round") return std::nearbyint(a);
  if (op == "relu") return std::max(a, 0.0L);
  if (op == "expm1") return std::expm1(a);
  if (op == "log1p") return std::log1p(a);
  if (op == "erf") return std::erf(a);
  if (op == "gelu") return a * std::erfc(-a / std::sqrt(2.0L)) / 2;
  if (op == "pow") return std::pow(a, b);
  if (op == "remainder") {
    const Real rest = std::fmod(a, b);
    return rest * b < 0 ? rest + b : rest;
  }
  if (std::isnan(a) || std::isnan(b)) return NAN;
  if (op == "minimum") return std::min(a, b);
  if (op == "maximum" || op == "clamp") return std::max(a, b);
  throw std::logic_error("no formula for " + op);
}

/// Modulo 2^64.
Real integer_power(Real base, Real exponent) {
  if (exponent < 0) return base == 0 ? 0 : std::trunc(std::pow(base, exponent));
  std::uint64_t power = 1;
  for (auto left = std::llround(exponent); left > 0; --left) power *= std::llround(base);
  return static_cast<std::int64_t>(power);
}

Exact formula(const RandomCall& call, Exact a, Exact b, Exact c, Exact alpha) {
  if (call.op == "pow" && call.common < DType::f16) return integer_power(a.real(), b.real());
  if (call.op == "pow" && b == Exact() && !std::holds_alternative<Tensor>(call.operands[1]))
    return 1;
  if (call.op == "swiglu" && epsilon_of(call.common) > DBL_EPSILON &&
      std::exp(-a.real()) > FLT_MAX) {
    return a.real() * 0 * b.real();  // The divisor overflows, as it does in PyTorch's silu.
  }
  if (is_complex(call.common)) {
    const auto shared = shared_formula(call.op, a, b, c, alpha);
    return shared ? *shared : complex_formula(call.op, a, b);
  }
  const auto shared = shared_formula(call.op, a.real(), b.real(), c.real(), alpha.real());
  return shared ? *shared : real_formula(call.op, a.real(), b.real());
}

/// What rounding errors are relative to: more than the result, where terms can cancel.
Real error_scale(const RandomCall& call, Exact a, Exact b, Exact value) {
  const std::string& op = call.op;
  const Real size = std::abs(value);
  if (op.starts_with("add") || op == "sub") return std::abs(a) + std::abs(value - a);
  if (op == "lerp") return size + std::abs(a) + std::abs(b);
  if (op == "gelu") return std::abs(a);
  // These have a divisor that can be near 0.
  if (op == "sigmoid" || op == "silu" || op == "swiglu") return size * (1 + std::abs(logistic(a)));
  if (!is_complex(call.common)) return size;
  if (op == "pow") return a == Exact() ? size : size * (1 + std::abs(b * std::log(a)));
  return op == "expm1" || op == "log1p" ? size + 0.01L : size;
}

Exact raw_value(const RandomCall::Operand& operand, const Index& index) {
  return std::visit(
      [&]<class T>(const T& value) -> Exact {
        if constexpr (std::is_same_v<T, Tensor>) {
          return element(value, index);
        } else {
          return static_cast<long double>(value);
        }
      },
      operand);
}

struct Expected {
  Exact value;
  Real scale;
};

Expected expected_at(const RandomCall& call, const Index& index) {
  const auto& operands = call.operands;
  if (call.op == "where") {
    const bool chooses_first = raw_value(operands[0], index) != Exact();
    return {cast_to(call.common, raw_value(operands[chooses_first ? 1 : 2], index)), 0};
  }
  // PyTorch keeps a single multiplier or divisor in f32 for the 16-bit floats.
  const auto* last = std::get_if<Tensor>(&operands.back());
  const bool stays_wide = (call.op == "mul" || call.op == "div") &&
                          (last == nullptr || last->rank() == 0) && is_float(call.common) &&
                          size_of(call.common) == 2;
  const Exact a = cast_to(call.common, raw_value(operands.front(), index));
  const Exact b = cast_to(stays_wide ? DType::f32 : call.common,
                          raw_value(operands[operands.size() > 1 ? 1 : 0], index));
  const Exact c = cast_to(call.common, raw_value(operands.back(), index));
  const Exact value = formula(call, a, b, c, cast_to(call.common, static_cast<Real>(call.alpha)));
  return {cast_to(call.result, value), error_scale(call, a, b, value)};
}

bool agrees(const RandomCall& call, DType stored, Expected expected, Exact actual) {
  const Exact wanted = cast_to(stored, expected.value);
  if (is_complex(call.common) && !std::isfinite(std::abs(wanted)))
    return !std::isfinite(std::abs(actual));
  if (std::isnan(wanted.real())) return std::isnan(actual.real());
  if (wanted == actual) {
    const bool sign_matters = is_float(call.result) && expected.value == Exact() &&
                              !call.op.ends_with("imum") && call.op != "lerp";
    return !sign_matters || std::signbit(wanted.real()) == std::signbit(actual.real());
  }
  if (call.result < DType::f16) return false;
  const bool is_narrow = size_of(call.result) == 2;
  const long double unit = ((is_narrow ? 1 : 4) * epsilon_of(call.result)) + epsilon_of(stored);
  const long double underflow =
      call.result == DType::f16 || stored == DType::f16 ? 0x1p-24L : 0x1p-126L;
  return std::abs(wanted - actual) <= (unit * expected.scale) + underflow;
}

/// Copies each CUDA tensor's bytes to the GPU. An `out` that is an input stays that input.
RandomCall on_its_device(RandomCall call) {
  std::map<void*, Tensor> copies;
  const auto place = [&](Tensor& tensor) {
    if (!copies.contains(tensor.data())) copies.emplace(tensor.data(), cuda::upload(tensor));
    tensor = copies.at(tensor.data());
  };
  for (RandomCall::Operand& operand : call.operands) {
    if (auto* tensor = std::get_if<Tensor>(&operand)) place(*tensor);
  }
  if (call.out) place(*call.out);
  return call;
}

}  // namespace

void check_against_reference(const Cache& cache, const RandomCall& call) {
  const std::vector<Argument> arguments = call.arguments();
  SCOPED_TRACE(testing::call_text(call.op, arguments));
  const std::vector<Index> indices = all_indices(call.sizes);
  std::vector<Expected> expected;
  expected.reserve(indices.size());
  for (const Index& index : indices) expected.push_back(expected_at(call, index));

  const RandomCall placed = on_its_device(call);
  const Tensor result = cuda::download(cache.op(call.op)(placed.arguments()));
  ASSERT_EQ(result.dtype(), call.out ? call.out->dtype() : call.result);
  ASSERT_THAT(call.sizes, ::testing::ElementsAreArray(result.sizes().data(), result.rank()));
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const Exact actual = element(result, indices[i]);
    ASSERT_TRUE(agrees(call, result.dtype(), expected[i], actual))
        << "element " << i << " is " << actual << ", not " << expected[i].value << ", from "
        << raw_value(call.operands.front(), indices[i]) << " and "
        << raw_value(call.operands.back(), indices[i]);
  }
}

}  // namespace kernary::test
