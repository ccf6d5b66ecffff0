#pragma once

#include <optional>

#include "compiler/frontend/declaration.h"
#include "compiler/plan/loop_nest.h"

namespace kernary {

/// PyTorch's rules for the operands of a scalar body: promotion, broadcasting and `out`.
class Operands {
 public:
  /// Throws if the op cannot take them. `computed` overrides promotion.
  Operands(const Declaration& declaration, const Guard& guard, std::optional<DType> computed = {});

  /// Over the broadcast dimensions. It has no output until one is set.
  LoopNest nest;

  [[nodiscard]] DType result_dtype() const;
  /// That of a new result which is laid out like the inputs.
  [[nodiscard]] Order order_like_inputs() const;

  /// Has the loops write to `out` if the guard has it, and else to a new tensor in this order.
  /// The nest's output gets strides for these sizes.
  Recipe::Output write_result(std::span<const Product> sizes, const Order& order);

 private:
  [[nodiscard]] DType computed_dtype() const;
  [[nodiscard]] std::optional<DType> named_dtype() const;
  void broadcast();
  void add_input(const Parameter& parameter);
  [[nodiscard]] DType used_dtype(const Parameter& parameter, DType own, bool single) const;
  [[nodiscard]] LoopNest::RunTimeNumber number_operand(const Parameter& parameter,
                                                       const Number& number) const;
  void check_out(const TensorPattern& out, std::span<const Product> sizes) const;
  void pass_bits_if_verbatim();

  const Declaration& declaration_;
  const Guard& guard_;
  std::vector<Layout> layouts_;
};

/// A tensor, as seen from loops of these sizes.
LoopNest::Tensor tensor_operand(Recipe::Operand source, const TensorPattern& tensor, DType used,
                                std::span<const Product> sizes);

}  // namespace kernary
