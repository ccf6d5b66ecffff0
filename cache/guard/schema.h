#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/guard/guard.h"

namespace kernary {

enum class ParameterType : std::uint8_t {
  tensor,  ///< A number may stand for one.
  tensor_list,
  scalar,  ///< A number whose value the kernel gets at run time.
  integer,
  integer_list,
  boolean,
  string,
  dtype,
  device,
  none,  ///< Only none, which tells one overload from another.
};

struct Parameter {
  std::string name;
  ParameterType type = ParameterType::tensor;
  bool optional = false;
  bool keyword_only = false;
  DTypeSet dtypes = DTypeSet::arithmetic();  ///< What a tensor or a scalar may be.
  std::vector<std::string> choices;          ///< What a string may be. Empty allows any.
  std::optional<Value> default_value;
  bool is_written = false;      ///< The op changes it in place.
  bool may_be_list = false;     ///< A `tensor` that also takes a list of them.
  bool optional_items = false;  ///< A list that may hold none.
  std::size_t length = 0;       ///< Of an `int[2]`. 0 allows any.
  std::size_t least_rank = 0;
  std::size_t most_rank = max_rank;

  [[nodiscard]] bool takes_tensors() const {
    return type == ParameterType::tensor || type == ParameterType::tensor_list;
  }
  [[nodiscard]] bool takes(const TensorPattern& tensor) const {
    return dtypes.has(tensor.dtype) && tensor.sizes.size() >= least_rank &&
           tensor.sizes.size() <= most_rank;
  }
  /// Whether a number given for this reaches the kernel at run time, and not as a constant.
  [[nodiscard]] bool takes_run_time_number() const {
    return type == ParameterType::tensor || type == ParameterType::scalar;
  }
};

/// An overload's parameters. A parameter's position is its index.
using Schema = std::vector<Parameter>;

/// The name of the optional last parameter that receives an op's result.
inline constexpr std::string_view out_name = "out";

/// Settles what bare words mean. Returns why the value does not suit the parameter, if so.
std::optional<std::string> conform(Value& value, const Parameter& parameter);

struct Binding {
  Guard guard;
  std::size_t overload = 0;
  /// For each of the guard's arguments, its index among those given. Unset for a default.
  std::vector<std::optional<std::size_t>> origins;
};

/// Names the arguments and fills in defaults, by the first overload that takes them.
Binding bind(Guard given, std::span<const Schema> overloads);

/// The same for a call inside a graph, whose symbols are those of the graph's own guard.
Binding bind_arguments(Guard given, std::span<const Schema> overloads);

/// Replaces each run-time number with its kind, as a miss and a recording do.
Guard with_number_kinds(Guard guard, const Schema& schema);

}  // namespace kernary
