#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cache/guard/constraint.h"
#include "cache/guard/value.h"

namespace kernary {

struct NamedValue {
  std::string name;  ///< Empty for a positional argument, until it is bound.
  Value value;
  bool positional = false;  ///< Printed without its name.

  friend bool operator==(const NamedValue&, const NamedValue&) = default;
};

/// A pattern that a call matches or not.
///
/// Once bound to an op, it lists the arguments in the op's order, with defaults filled in and
/// without those that default to none and are none.
struct Guard {
  std::string op;
  std::vector<NamedValue> arguments;
  std::vector<Constraint> constraints;  ///< Sorted by symbol, one for each at most.

  /// The argument of that name, or none.
  [[nodiscard]] const Value& operator[](std::string_view name) const;
  [[nodiscard]] const Constraint* constraint_on(std::string_view symbol) const;

  friend bool operator==(const Guard&, const Guard&) = default;
};

/// Calls `visit(argument name, tensor)` for each tensor, those in lists too.
template <class GuardType, class Visit>
void for_each_tensor(GuardType& guard, Visit visit) {
  for (auto& argument : guard.arguments) {
    if (auto* tensor = argument.value.template as<TensorPattern>()) {
      visit(argument.name, *tensor);
    } else if (auto* list = argument.value.template as<List>()) {
      for (auto& item : *list) {
        if (auto* element = item.template as<TensorPattern>()) visit(argument.name, *element);
      }
    }
  }
}

/// "tensors[2]".
std::string item_name(std::string_view list, std::size_t item);

/// Whether any size or stride is a symbol or `*`.
bool has_symbols(const TensorPattern& tensor);
bool has_symbols(const Guard& guard);

/// The distinct symbols in sizes and strides, `*` among them, sorted. It points into the guard.
std::vector<std::string_view> symbols_of(const Guard& guard);

/// Whether it has symbols, then its symbols plus wildcards. Of guards that match, the least wins.
using Looseness = std::pair<bool, std::size_t>;
Looseness looseness(const Guard& guard);

/// Throws if no call could match, or if a match would not settle each symbol's value.
void check_matchable(const Guard& guard);

/// CUDA if any tensor is there, else meta if any is, else CPU. With no tensor, that of a
/// `Device` argument.
DeviceType device_type_of(const Guard& guard);

/// The device that a call runs on.
Device device_of(const Guard& call);

/// An op with its arguments' metadata: a bound guard with no symbols and no `*`. A run-time number
/// may still be given by its kind alone.
class Call {
 public:
  /// Throws if the guard is not concrete. A bare `cuda` becomes `cuda:0`.
  explicit Call(Guard guard);

  [[nodiscard]] const Guard& guard() const { return guard_; }
  [[nodiscard]] Guard release() && { return std::move(guard_); }

 private:
  Guard guard_;
};

}  // namespace kernary
