#pragma once

#include <kernary/argument.h>

#include <span>
#include <string_view>
#include <vector>

#include "cache/guard/schema.h"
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

  /// The schema says what to call a positional argument, and which are written.
  CallArguments(std::string_view op, const Schema& schema, const Passed& passed);

  [[nodiscard]] std::span<const Argument> arguments() const { return {arguments_, count_}; }
  /// Null if there is none. The others are reached through `previous`.
  [[nodiscard]] const Operand* last_operand() const { return last_; }
  /// `out`, else the first argument that the op writes to, else a null handle.
  [[nodiscard]] nb::handle destination() const { return destination_; }
  /// Whose tensors the results are: PyTorch's if any argument is, else those of the first.
  [[nodiscard]] const Framework& framework() const { return lead_ != nullptr ? *lead_ : numpy(); }
  /// The first tensor, if that is known only through DLPack and `framework` is its own.
  [[nodiscard]] nb::handle producer() const { return producer_; }

  Arena& arena() { return arena_; }

 private:
  struct Place {
    std::string_view name;
    bool is_written;
  };

  void add(nb::handle value, const Place& place, bool is_named);
  Argument convert(nb::handle value, const Place& place);
  Argument convert_list(nb::handle list, const Place& place);
  Argument convert_other(nb::handle value, const Place& place);
  /// Null if the value is no tensor.
  const TensorView* read_tensor(nb::handle value, const Place& place);
  nb::handle keep(nb::object object) { return kept_.emplace_back(std::move(object)); }

  std::string_view op_;
  Arena arena_;
  std::vector<nb::object> kept_;
  Argument* arguments_;
  std::size_t count_ = 0;
  const Operand* last_ = nullptr;
  const Framework* lead_ = nullptr;
  nb::handle producer_;
  nb::handle destination_;
};

}  // namespace kernary::python
