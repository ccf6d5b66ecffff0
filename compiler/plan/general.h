#pragma once

#include <map>

#include "compiler/plan/forms.h"
#include "compiler/plan/loop_nest.h"

namespace kernary {

/// The arguments of a general op, set against its shapes.
struct ShapedCall {
  /// A tensor as the body sees it.
  struct View {
    struct Dimension {
      Product size;
      Product stride;
    };
    LoopNest::Tensor tensor;  ///< Without strides.
    /// For each axis of its shape, the dimensions that it stands for, outermost first.
    std::vector<std::vector<Dimension>> axes;
    bool is_absent = false;
    Expr offset_bytes;  ///< Of a scratch tensor, in the workspace.
  };
  struct Argument {
    const ShapedTensor* shape;
    std::vector<View> views;  ///< One, unless it is a list.
    bool is_written;
  };

  DeviceType device = DeviceType::cpu;
  std::map<std::string, DType> types;
  std::map<std::string, std::vector<Product>> sizes;  ///< The dimensions that each name stands for.
  std::map<std::string, Value> others;                ///< The arguments that are no tensors.
  std::map<std::string, Expr> numbers;                ///< What each name means in a size.
  std::vector<Argument> tensors;
  /// For an input that a list indexes: which of its dimensions each one of its view is.
  std::map<const ShapedTensor*, Order> orders;
  Expr workspace_bytes;

  [[nodiscard]] Expr evaluate(const Expr& size) const;
};

/// Innermost first, with neighbours that follow on in memory made one.
std::vector<ShapedCall::View::Dimension> coalesced(
    const std::vector<ShapedCall::View::Dimension>& dims);

/// Stands for a constant of the `tune` clause until a schedule gives its value.
inline std::string tunable_symbol(const std::string& name) { return "tune " + name; }

/// Binds the type variables and the sizes, and makes a view of each input.
ShapedCall match_inputs(const Declaration& declaration, const Guard& guard, Plan& plan);

}  // namespace kernary
