#pragma once

#include <optional>

#include "cache/guard/value.h"

namespace kernary {

/// The dtype that PyTorch computes in, given its operands one by one.
///
/// Tensors with dimensions outrank 0-dim tensors, which outrank numbers. A lower rank matters only
/// if it is of a higher kind: i8[3] + 300 is i8, and i8[3] + 0.5 is f32.
class Promotion {
 public:
  /// Ignores any value that is not a tensor or a number.
  void add(const Value& operand);
  /// Nothing if no operand was added. Throws if the result would be complex32.
  [[nodiscard]] std::optional<DType> result() const;

 private:
  std::optional<DType> dimensioned_;
  std::optional<DType> zero_dim_;
  std::optional<DType> numbers_;
};

/// f32 for the narrower floats, else the dtype itself.
DType widened(DType dtype);
/// f32 for c64, f64 for c128, else the dtype itself.
DType real_part(DType dtype);

}  // namespace kernary
