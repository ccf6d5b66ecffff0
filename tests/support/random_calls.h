#pragma once

#include <optional>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "tests/support/reference.h"

namespace kernary::test {

/// A valid call to a built-in, with data.
struct RandomCall {
  using Operand = std::variant<Tensor, bool, std::int64_t, double>;

  std::string op;
  std::vector<Operand> operands;
  std::int64_t alpha = 1;  ///< Also the `value` of addcmul and addcdiv.
  std::optional<Tensor> out;
  std::vector<std::int64_t> sizes;
  DType common = DType::f32;  ///< From PyTorch's recorded promotions.
  DType result = DType::f32;

  [[nodiscard]] std::vector<Argument> arguments() const;
};

/// Varies the op, dtypes, layouts, offsets, lazy keys and `out`.
RandomCall random_call(std::mt19937& random, Device device);

/// A random call to each elementwise built-in that takes a first operand of this dtype.
std::vector<RandomCall> call_to_every_op(std::mt19937& random, Device device, DType first);

/// Runs the call, and fails the test where it departs from a plain loop.
void check_against_reference(const Cache& cache, const RandomCall& call);

}  // namespace kernary::test
