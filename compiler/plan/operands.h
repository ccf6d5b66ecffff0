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

  /// Over the broadcast dimensions. It has no outputs until `write_results`.
  LoopNest nest;

  [[nodiscard]] DType result_dtype(std::size_t index = 0) const;
  /// That of a new result which is laid out like the inputs.
  [[nodiscard]] Order order_like_inputs() const;

  /// Has the loops write to `out` if the guard has it, and else to new tensors in this order.
  /// The nest's outputs get strides for these sizes.
  std::vector<Recipe::Output> write_results(std::span<const Product> sizes, const Order& order);

 private:
  [[nodiscard]] DType computed_dtype() const;
  [[nodiscard]] std::optional<DType> named_dtype(std::size_t index = 0) const;
  void broadcast();
  void add_input(const Parameter& parameter);
  [[nodiscard]] DType used_dtype(const Parameter& parameter, DType own, bool single) const;
  [[nodiscard]] LoopNest::RunTimeNumber number_operand(const Parameter& parameter,
                                                       const Number& number) const;
  [[nodiscard]] const TensorPattern* given_out(std::size_t index) const;
  void check_out(std::size_t index, std::span<const Product> sizes) const;
  void pass_bits_if_verbatim();

  const Declaration& declaration_;
  const Guard& guard_;
  std::vector<Layout> layouts_;
};

/// How an argument takes part in promotion. A tensor of a storage-only dtype counts as f32, unless
/// the op only moves its elements.
Value as_promoted(const Declaration& declaration, Value argument);

/// A tensor, as seen from loops of these sizes.
LoopNest::Tensor tensor_operand(Recipe::Operand source, const TensorPattern& tensor, DType used,
                                std::span<const Product> sizes);

}  // namespace kernary
