#include "runtime/python/torch_adapter/screening.h"

#include <c10/core/DefaultDtype.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "runtime/python/torch_adapter/layout.h"
#include "runtime/python/torch_adapter/tensors.h"

namespace kernary::adapter {
namespace {

using python::Reason;
using python::Route;
using Role = Route::Parameter::Role;

/// The finite numbers that a dtype holds.
struct NumberRange {
  double lowest;
  double highest;

  template <class Type>
  static NumberRange of() {
    return {static_cast<double>(std::numeric_limits<Type>::lowest()),
            static_cast<double>(std::numeric_limits<Type>::max())};
  }
};

NumberRange range_of(c10::ScalarType type) {
  switch (type) {
    case c10::kBool:
      return NumberRange::of<bool>();
    case c10::kByte:
      return NumberRange::of<std::uint8_t>();
    case c10::kChar:
      return NumberRange::of<std::int8_t>();
    case c10::kShort:
      return NumberRange::of<std::int16_t>();
    case c10::kInt:
      return NumberRange::of<std::int32_t>();
    case c10::kLong:
      return {-0x1p63, std::nextafter(0x1p63, 0)};
    case c10::kHalf:
      return NumberRange::of<c10::Half>();
    case c10::kBFloat16:
      return NumberRange::of<c10::BFloat16>();
    case c10::kFloat:
      return NumberRange::of<float>();
    default:
      return NumberRange::of<double>();
  }
}

bool fits(const c10::IValue& number, c10::ScalarType type) {
  if (number.isBool() || (number.isInt() && type == c10::kLong)) return true;
  const double value = number.isInt() ? static_cast<double>(number.toInt()) : number.toDouble();
  if (!std::isfinite(value)) return c10::isFloatingType(type);
  const auto [lowest, highest] = range_of(type);
  return lowest <= value && value <= highest;
}

/// For the arguments of `var`: self, dim and correction.
bool has_degrees_of_freedom(c10::ArrayRef<c10::IValue> arguments) {
  const at::Tensor& self = arguments[0].toTensor();
  auto count = static_cast<double>(self.numel());
  if (arguments[1].isList() && !arguments[1].toListRef().empty()) {
    count = 1;
    for (const c10::IValue& item : arguments[1].toListRef()) {
      if (!item.isInt() || item.toInt() < -self.dim() || item.toInt() >= self.dim()) return false;
      count *= static_cast<double>(self.size(item.toInt()));
    }
  }
  return count > (arguments[2].isNone() ? 1 : arguments[2].toScalar().toDouble());
}

class Screening {
 public:
  Screening(const Route::Rules& rules, bool is_composite)
      : rules_(rules), is_composite_(is_composite) {}

  void add(const c10::IValue& value, const c10::Argument& parameter, Role role) {
    if (value.isTensor()) {
      add_tensor(value.toTensor(), parameter, role);
    } else if (value.isList()) {
      const c10::ArrayRef<c10::IValue> items = value.toListRef();
      for (const c10::IValue& item : items) {
        if (item.isTensor()) add_tensor(item.toTensor(), parameter, role);
        require(item.isInt() || (item.isTensor() && item.toTensor().defined()), Reason::arguments);
      }
    } else if (value.isInt() && is_dtype(parameter)) {
      add_dtype(value.toScalarType());
    } else if (value.isInt() || value.isDouble() || value.isBool()) {
      if (role == Role::number || role == Role::operand_number) numbers_.push_back(&value);
    } else {
      // What is left is a complex number, or an integer past 63 bits.
      require(value.isNone() || value.isString(), Reason::dtype);
    }
  }

  void require(bool condition, Reason otherwise) {
    if (!condition && !reason_) reason_ = otherwise;
  }

  std::optional<Reason> verdict() {
    require(!dtypes_.empty(), Reason::arguments);
    if (reason_) return reason_;
    const bool only_floats = std::ranges::all_of(dtypes_, c10::isFloatingType);
    // Kernary makes floats of integers as f32, whatever the default dtype.
    require(only_floats || c10::get_default_dtype_as_scalartype() == c10::kFloat, Reason::dtype);
    require(only_floats || !rules_.floats_only, Reason::dtype);
    require(dtypes_.size() == 1 || !rules_.one_dtype, Reason::dtype);
    require(!rules_.no_bools || std::ranges::count(dtypes_, c10::kBool) == 0, Reason::dtype);
    for (const c10::IValue* number : numbers_) {
      for (const c10::ScalarType type : dtypes_) require(fits(*number, type), Reason::arguments);
    }
    // PyTorch can raise its own error for bad data only if nothing has been overwritten, and on a
    // GPU it raises none.
    const bool can_run_again = !writes_ && !(device_ && device_->is_cuda());
    require(!rules_.fails_on_integers || only_floats || can_run_again, Reason::arguments);
    return reason_;
  }

 private:
  void add_dtype(c10::ScalarType type) {
    require(find_dtype(type).has_value(), Reason::dtype);
    if (std::ranges::count(dtypes_, type) == 0) dtypes_.push_back(type);
  }

  void add_tensor(const at::Tensor& tensor, const c10::Argument& parameter, Role role) {
    if (reason_ || !tensor.defined()) return;
    require(has_plain_keys(tensor), Reason::keys);
    const c10::ScalarType type = tensor.scalar_type();
    require(find_dtype(type).has_value(), Reason::dtype);
    if (reason_) return;
    const bool is_changed = is_written(parameter);
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
      const bool is_number = type == c10::kDouble || type == c10::kLong || type == c10::kBool;
      return require(is_number && tensor.is_cpu() && !is_changed, Reason::dtype);
    }
    require(!is_composite_ || !is_tracked(tensor), Reason::autograd);
    // An empty call gains nothing, and has many special cases. Sharded training frees storage.
    require(tensor.numel() > 0 && tensor.storage().nbytes() > 0, Reason::arguments);
    require(role != Role::zero_dim || tensor.dim() == 0, Reason::arguments);
    // Kernary would refuse this too, but a copy between devices is too common to cost an exception.
    if (is_changed || tensor.dim() > 0 || !tensor.is_cpu()) {
      require(device_.value_or(tensor.device()) == tensor.device(), Reason::arguments);
      device_ = tensor.device();
    }
    writes_ |= is_changed;
    if (role == Role::mask) return require(type == c10::kBool, Reason::dtype);
    if (role == Role::step_counts) return;
    if (parameter.is_out() && rules_.out_dtype) {
      return require(find_dtype(type) == rules_.out_dtype, Reason::dtype);
    }
    add_dtype(type);
  }

  const Route::Rules& rules_;
  bool is_composite_;
  std::optional<Reason> reason_;
  c10::SmallVector<c10::ScalarType, 4> dtypes_;  ///< Each once.
  c10::SmallVector<const c10::IValue*, 4> numbers_;
  std::optional<c10::Device> device_;
  bool writes_ = false;
};

}  // namespace

bool is_written(const c10::Argument& parameter) {
  return parameter.alias_info() != nullptr && parameter.alias_info()->isWrite();
}

bool is_dtype(const c10::Argument& parameter) {
  const c10::Type* type = parameter.real_type().get();
  if (const auto* optional = type->castRaw<c10::OptionalType>()) {
    type = optional->getElementType().get();
  }
  return type->kind() == c10::TypeKind::ScalarTypeType;
}

std::optional<Reason> screen(const Route& route, const c10::FunctionSchema& schema,
                             c10::ArrayRef<c10::IValue> arguments, bool is_composite) {
  Screening screening(route.rules, is_composite);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const c10::IValue& value = arguments[i];
    if (route.parameters[i].passing == Route::Parameter::Passing::must_be_off) {
      screening.require(value.isNone() || (value.isBool() && !value.toBool()), Reason::arguments);
    } else {
      screening.add(value, schema.arguments()[i], route.parameters[i].role);
    }
  }
  if (const auto reason = screening.verdict()) return reason;
  if (route.rules.has_correction && !has_degrees_of_freedom(arguments)) return Reason::arguments;
  if (route.rules.contiguous_input) {
    const auto* first = std::ranges::find_if(arguments, &c10::IValue::isTensor);
    if (!has_contiguous_strides(first->toTensor())) return Reason::layout;
  }
  return std::nullopt;
}

}  // namespace kernary::adapter
