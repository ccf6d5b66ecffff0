#pragma once

#include <kernary/argument.h>

#include <span>
#include <string_view>
#include <vector>

#include "compiler/frontend/op_definition.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/module/arena.h"

namespace kernary::python {

/// A call's arguments as Python passes them: the positional ones, and then one for each name.
struct Passed {
  PyObject* const* values;
  std::size_t positional_count;
  PyObject* names;  ///< A tuple, or null.
};

/// The Python arguments of one call, as Kernary's. Keeps their memory alive. Needs the GIL.
class CallArguments {
 public:
  /// A tensor argument, or one of a list.
  struct Operand {
    TensorView view;
    PyObject* object;
    const Framework* framework;
    std::string_view name;
    bool is_written;
    const Operand* previous;
  };

  CallArguments(const OpDefinition& op, const Passed& passed);

  [[nodiscard]] std::span<const Argument> arguments() const { return {arguments_, count_}; }
  /// Null if there is none. The others are reached through `previous`.
  [[nodiscard]] const Operand* last_operand() const { return last_; }
  /// `out`, else the first argument that the op writes to, else a null handle.
  [[nodiscard]] nb::handle destination() const { return destination_; }
  /// Whose tensors the results are: PyTorch's if any tensor is, else those of the first. With no
  /// tensor, PyTorch's if a dtype or a device is, else NumPy's.
  [[nodiscard]] const Framework& framework() const;
  /// The first tensor, if that is known only through DLPack and `framework` is its own.
  [[nodiscard]] nb::handle producer() const { return producer_; }

  Arena& arena() { return arena_; }

 private:
  /// Where a value stands in the call.
  struct Place {
    std::size_t position;
    std::string_view name;
    bool is_written;
  };

  /// A NumPy scalar, such as `np.float64(1)`, that stands for a tensor.
  struct TypedScalar {
    std::size_t position;
    DType dtype;
  };

  [[nodiscard]] Place place_at(std::size_t position) const;
  /// Whether any overload has a parameter of the type there.
  [[nodiscard]] bool may_take(const Place& place, ParameterType type) const;
  void set(std::size_t position, nb::handle value);
  Argument convert(nb::handle value, const Place& place);
  Argument convert_list(nb::handle list, const Place& place);
  Argument convert_other(nb::handle value, const Place& place);
  /// Null if the value is no tensor.
  const TensorView* read_tensor(nb::handle value, const Place& place);
  void keep_scalar_dtypes();
  void follow_default_dtype();
  nb::handle keep(nb::object object) { return kept_.emplace_back(std::move(object)); }

  const OpDefinition& op_;
  Passed passed_;
  Arena arena_;
  std::vector<nb::object> kept_;
  std::vector<TypedScalar> typed_scalars_;
  Argument* arguments_;
  std::size_t count_;
  const Operand* last_ = nullptr;
  const Framework* lead_ = nullptr;
  bool has_torch_option_ = false;  ///< A dtype or a device of PyTorch's.
  nb::handle producer_;
  nb::handle destination_;
};

}  // namespace kernary::python
