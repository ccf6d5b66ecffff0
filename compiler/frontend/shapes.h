#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/base/scanner.h"
#include "compiler/frontend/declaration.h"

// Reads the sizes and shapes in a declaration.

namespace kernary {

using Names = std::vector<std::string>;

/// In a size, `len(pad)` is this symbol, and `pad[1]` is the symbol of that text.
inline std::string length_symbol(const std::string& list) { return list + "[]"; }

inline bool is_size_function(std::string_view name) {
  return name == "min" || name == "max" || name == "ceil_div";
}

/// What a size may mention: the inputs' named sizes, and the parameters that stand for a number.
Names names_in_sizes(const Declaration& declaration);

/// An integer expression in C's notation. It may mention any name if `known` is unset.
Expr read_size(Scanner& in, const std::optional<Names>& known);

/// What follows a `[`, up to and including the `]`.
std::vector<ShapedTensor::Axis> read_axes(Scanner& in, const std::optional<Names>& known);

/// The type and shape of a result or a scratch tensor, which follow from those of the inputs.
ShapedTensor read_made_tensor(Scanner& in, Declaration& declaration);

/// Throws if the inputs' shapes could not be matched to a call in just one way.
void check_input_shapes(const Declaration& declaration);

}  // namespace kernary
