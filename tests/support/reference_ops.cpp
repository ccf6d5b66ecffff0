#include <kernary/checks.h>

#include <cmath>

#include "runtime/cuda/transfer.h"
#include "tests/support/random_calls.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

template <class T>
T formula(const std::string& op, T a, T b, T alpha) {
  if (op == "add") return a + (alpha * b);
  if (op == "sub") return a - (alpha * b);
  if (op == "mul") return a * b;
  if (op == "div") return a / b;
  if (op == "eq") return a == b ? 1 : 0;
  if (op == "neg") return -a;
  if (op == "abs") return std::abs(a);
  if (op == "exp") return std::exp(a);
  if (op == "tanh") return std::tanh(a);
  if (op == "sqrt") return std::sqrt(a);
  if (op == "sigmoid") return T(1) / (T(1) + std::exp(-a));
  if (op == "logical_not") return a == T(0) ? 1 : 0;
  if (op == "lt") return std::real(a) < std::real(b) ? 1 : 0;
  if (std::isnan(std::real(a)) || std::isnan(std::real(b))) return NAN;
  return std::real(a) < std::real(b) ? b : a;  // maximum, and clamp with a lower bound.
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
  long double scale;  ///< What rounding errors are relative to.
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
  const Exact b = cast_to(stays_wide ? DType::f32 : call.common, raw_value(operands.back(), index));
  const Exact alpha = cast_to(call.common, static_cast<long double>(call.alpha));
  const Exact value = is_complex(call.common) ? formula(call.op, a, b, alpha)
                                              : formula(call.op, a.real(), b.real(), alpha.real());
  const bool cancels = call.op == "add" || call.op == "sub";
  long double scale = cancels ? std::abs(a) + std::abs(alpha * b) : std::abs(value);
  if (call.op == "sigmoid") scale *= 1 + scale;  // Its divisor can be near 0.
  return {cast_to(call.result, value), scale};
}

bool agrees(const RandomCall& call, DType stored, Expected expected, Exact actual) {
  const Exact wanted = cast_to(stored, expected.value);
  if (is_complex(call.common) && !std::isfinite(std::abs(wanted)))
    return !std::isfinite(std::abs(actual));
  if (std::isnan(wanted.real())) return std::isnan(actual.real());
  if (wanted == actual) {
    const bool sign_matters =
        is_float(call.result) && expected.value == Exact() && call.op != "maximum";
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
