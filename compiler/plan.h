#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cache/recipe.h"
#include "compiler/declaration.h"

namespace kernary {

/// What the calls that match a guard need of an elementwise op, on any backend.
struct Plan {
  struct Tensor {
    Recipe::Operand source;
    DType stored = DType::f32;
    DType used = DType::f32;  ///< What its values are rounded to.
    bool negative = false;
    bool conjugate = false;
    DeviceType device = DeviceType::cpu;
    std::vector<Product> strides;  ///< One for each of the loop's `sizes`.
  };
  struct RunTimeNumber {
    Recipe::Operand source;
    DType used = DType::f32;
  };
  /// An optional tensor or number that is none.
  struct Absent {
    DType used = DType::f32;
  };
  struct Constant {
    ParameterType type = ParameterType::integer;
    Value value;
  };
  /// An argument of the body.
  struct Input {
    std::variant<Tensor, RunTimeNumber, Absent, Constant> value;
    bool optional = false;
  };

  DeviceType device = DeviceType::cpu;
  DType computed = DType::f32;
  Recipe::Output result;
  Tensor output;
  std::vector<Input> inputs;
  /// The loop nest: innermost first, in the output's memory order, and coalesced. Never empty.
  std::vector<Product> sizes;

  /// The output, then each input that is a tensor.
  [[nodiscard]] std::vector<Tensor*> tensors();
  [[nodiscard]] std::vector<const Tensor*> tensors() const;
  /// The product of the sizes from dimension `first` outward.
  [[nodiscard]] Product count(std::size_t first = 0) const;
};

/// Throws if the op cannot serve every call that matches the guard, which must be bound to it.
Plan make_plan(const Declaration& declaration, const Guard& guard);

/// Throws if a call's integer is outside the range that an operand allows.
void check_range(const Recipe::Operand& operand, std::int64_t value);

}  // namespace kernary
