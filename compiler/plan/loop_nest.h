#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cache/guard/schema.h"
#include "cache/recipe/recipe.h"
#include "compiler/plan/layout.h"

namespace kernary {

/// Loops that visit the outputs and the arguments of a scalar body together, on any backend.
struct LoopNest {
  struct Tensor {
    Recipe::Operand source;
    DType stored = DType::f32;
    DType used = DType::f32;  ///< What its values are rounded to.
    bool negative = false;
    bool conjugate = false;
    DeviceType device = DeviceType::cpu;
    std::vector<Product> strides;  ///< One for each of the loops.
    bool is_index = false;         ///< It has no memory: each element is its own offset.
  };
  struct RunTimeNumber {
    Recipe::Operand source;
    DType used = DType::f32;
    /// Set for a `Scalar` that is kept exact until the type of the body's parameter is known. It
    /// gives the number as an i64, or 0 for a float.
    std::optional<Recipe::Operand> exact;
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
    const Parameter* parameter;
  };

  DeviceType device = DeviceType::cpu;
  DType computed = DType::f32;
  std::vector<Tensor> outputs;
  std::vector<Input> inputs;
  /// At first, the dimensions that the inputs broadcast to. Once arranged, innermost first.
  std::vector<Product> sizes;

  /// The outputs, then each input that is a tensor.
  [[nodiscard]] std::vector<Tensor*> tensors();
  [[nodiscard]] std::vector<const Tensor*> tensors() const;
  [[nodiscard]] std::vector<const Tensor*> input_tensors() const;
  /// The product of the sizes from loop `first` outward.
  [[nodiscard]] Product count(std::size_t first = 0) const;

  /// Keeps just these loops, in this order.
  void select(const Order& order);
  /// Folds each of these dimensions into the one before it where every tensor allows, and returns
  /// those that are left. `also` is another operand's strides.
  Order coalesce(const Order& order, std::span<const Product> also = {});
};

/// Arranges the fewest loops that visit the first output in memory order. There is one at least.
void simplify_loops(LoopNest& nest);

/// If an input is strided along loop 0 and dense along another, makes that one loop 1.
bool bring_transposed_loop_inward(LoopNest& nest);

/// Whether a tensor is such an input, once that is done.
bool is_transposed(const LoopNest::Tensor& tensor);

}  // namespace kernary
