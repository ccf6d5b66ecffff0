#include "runtime/python/module/call_arguments.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/types/dtypes.h"
#include "runtime/dispatch/arguments.h"

namespace kernary::python {
namespace {

std::string_view utf8_of(nb::handle text) {
  Py_ssize_t length = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &length);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<std::size_t>(length)};
}

std::int64_t integer_of(nb::handle value) {
  int overflow = 0;
  const std::int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) fail("the integer does not fit in 64 signed bits");
  if (integer == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return integer;
}

const Parameter* find_parameter(const Schema& schema, std::string_view name) {
  auto found = std::ranges::find(schema, name, &Parameter::name);
  if (found == schema.end() && name == "input")
    found = std::ranges::find(schema, "self", &Parameter::name);
  return found != schema.end() ? &*found : nullptr;
}

const Parameter* positional_parameter(const Schema& schema, std::size_t position) {
  return position < schema.size() && !schema[position].keyword_only ? &schema[position] : nullptr;
}

bool is_float_number(const Value& value) {
  const auto* number = value.as<Number>();
  return number != nullptr && number->kind == Kind::floating;
}

bool is_f32(const Value& value) {
  const auto* dtype = value.as<DType>();
  return dtype != nullptr && *dtype == DType::f32;
}

/// Whether the argument helps to decide the dtype that the op computes in.
bool is_promoted(const Declaration& overload, const std::string& name) {
  using enum Declaration::Form;
  const bool promotes = overload.form == elementwise || overload.form == reduction ||
                        overload.form == row || overload.form == foreach;
  const Parameter* parameter = overload.parameter(name);
  return promotes && name != out_name && parameter != nullptr && parameter->takes_tensors() &&
         !parameter->is_written && std::ranges::count(overload.unpromoted, name) == 0;
}

}  // namespace

CallArguments::CallArguments(const OpDefinition& op, const Passed& passed)
    : op_(op),
      passed_(passed),
      count_(passed.positional_count + (passed.names != nullptr ? PyTuple_Size(passed.names) : 0)) {
  arguments_ = arena_.room_for<Argument>(count_ + 1);  // One more for a default dtype.
  for (std::size_t position = 0; position < count_; ++position)
    set(position, passed.values[position]);
  if (!typed_scalars_.empty()) keep_scalar_dtypes();
  for (const Operand* tensor = last_; tensor != nullptr; tensor = tensor->previous) {
    if (!tensor->is_written && kind_of(tensor->view.dtype()) >= Kind::floating) return;
  }
  if (framework().has_other_default_dtype()) follow_default_dtype();
}

const Framework& CallArguments::framework() const {
  if (lead_ != nullptr) return *lead_;
  return has_torch_option_ ? pytorch() : numpy();
}

CallArguments::Place CallArguments::place_at(std::size_t position) const {
  const Schema& schema = op_.overloads().front().schema;
  if (position < passed_.positional_count) {
    const Parameter* parameter = positional_parameter(schema, position);
    if (parameter == nullptr) return {position, "an argument", false};
    return {position, parameter->name, parameter->is_written};
  }
  const auto index = static_cast<Py_ssize_t>(position - passed_.positional_count);
  const std::string_view name = utf8_of(PyTuple_GetItem(passed_.names, index));
  if (name.empty()) fail("{}: unknown argument ''", op_.name());
  if (name == out_name) return {position, name, true};
  const Parameter* parameter = find_parameter(schema, name);
  return {position, name, parameter != nullptr && parameter->is_written};
}

bool CallArguments::may_take(const Place& place, ParameterType type) const {
  return std::ranges::any_of(op_.overloads(), [&](const Declaration& overload) {
    const Parameter* parameter = place.position < passed_.positional_count
                                     ? positional_parameter(overload.schema, place.position)
                                     : find_parameter(overload.schema, place.name);
    return parameter != nullptr && parameter->type == type;
  });
}

void CallArguments::set(std::size_t position, nb::handle value) {
  const Place place = place_at(position);
  try {
    auto* argument = new (&arguments_[position]) Argument(convert(value, place));
    if (position >= passed_.positional_count) *argument = arg(place.name, *argument);
  } catch (const Error& error) {
    fail_within(fmt::format("{}: {}", op_.name(), place.name), error);
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const std::string message =
        fmt::format("{}: {}: {}", op_.name(), place.name, nb::str(error.value()).c_str());
    nb::raise_from(error, nb::object(nb::module_::import_("kernary").attr("Error")).ptr(), "%s",
                   message.c_str());
  }
  if (!place.is_written || value.is_none()) return;
  if (!destination_ || place.name == out_name) destination_ = value;
}

Argument CallArguments::convert(nb::handle value, const Place& place) {
  PyObject* object = value.ptr();
  if (PyFloat_CheckExact(object)) return PyFloat_AsDouble(object);
  if (PyLong_CheckExact(object)) return integer_of(value);
  if (PyBool_Check(object)) return object == Py_True;
  if (value.is_none()) return std::nullopt;
  if (PyUnicode_CheckExact(object)) {
    const std::string_view text = utf8_of(value);
    if (may_take(place, ParameterType::string)) return text;
    if (may_take(place, ParameterType::device)) return parse_device(text);
    if (may_take(place, ParameterType::dtype)) return parse_dtype(text);
    return text;
  }
  if (const TensorView* tensor = read_tensor(value, place)) return *tensor;
  if (PyList_Check(object) || PyTuple_Check(object)) return convert_list(value, place);
  return convert_other(value, place);
}

Argument CallArguments::convert_list(nb::handle list, const Place& place) {
  // A copy, because another thread may change the list while the kernel runs.
  const auto items = nb::borrow<nb::tuple>(keep(nb::tuple(list)));
  const std::size_t size = items.size();
  auto* tensors = arena_.room_for<const TensorView*>(size);
  auto* integers = arena_.room_for<std::int64_t>(size);
  std::size_t integer_count = 0;
  for (std::size_t i = 0; i < size; ++i) {
    const nb::handle item = items[i];
    tensors[i] = item.is_none() || PyLong_Check(item.ptr()) ? nullptr : read_tensor(item, place);
    if (item.is_none() || tensors[i] != nullptr) continue;
    if (PyIndex_Check(item.ptr()) == 0 || PyBool_Check(item.ptr())) {
      fail("a list must hold tensors or integers, not {}", nb::inst_name(item).c_str());
    }
    integers[integer_count++] = integer_of(item);
  }
  if (integer_count == size) return std::span<const std::int64_t>(integers, size);
  if (integer_count != 0) fail("a list must hold only tensors, or only integers");
  return std::span<const TensorView* const>(tensors, size);
}

Argument CallArguments::convert_other(nb::handle value, const Place& place) {
  const nb::handle found = keep(interop_helper("classify")(value));
  const std::string_view kind = utf8_of(found[0]);
  const nb::handle plain = keep(found[1]);
  has_torch_option_ |= kind.starts_with("torch.");
  if (kind.ends_with("dtype")) return parse_dtype(utf8_of(plain));
  if (kind.ends_with("device")) return parse_device(utf8_of(plain));
  if (const auto dtype = find_dtype(kind);
      dtype && !place.is_written && may_take(place, ParameterType::tensor)) {
    typed_scalars_.push_back({place.position, *dtype});
  }
  return convert(plain, place);
}

// A NumPy scalar promotes as a 0-dim array does. Wherever a plain number gives the same dtype, it
// stays one, so that it matches the same guards as a Python number.
void CallArguments::keep_scalar_dtypes() {
  Kind highest = Kind::boolean;
  bool matters = false;
  for (const Operand* tensor = last_; tensor != nullptr; tensor = tensor->previous) {
    if (tensor->is_written) continue;
    matters |= tensor->view.rank() == 0;
    if (tensor->view.rank() > 0) highest = std::max(highest, kind_of(tensor->view.dtype()));
  }
  std::erase_if(typed_scalars_,
                [&](const TypedScalar& it) { return kind_of(it.dtype) <= highest; });
  for (const TypedScalar& scalar : typed_scalars_) {
    matters |= scalar.dtype != DType::f32 && scalar.dtype != DType::i64;
  }
  if (!matters) return;
  for (const TypedScalar& scalar : typed_scalars_) {
    set(scalar.position, keep(nb::handle(passed_.values[scalar.position]).attr("__array__")()));
  }
}

// For a call with no floating-point input, where Kernary would make floats as f32. An op such as
// `full` is given the dtype. Any other has its inputs converted, as in PyTorch's own CPU kernels.
void CallArguments::follow_default_dtype() {
  const Binding call = op_.bind(Arguments(arguments()).to_guard(op_.name()));
  const Declaration& overload = op_.overloads()[call.overload];
  bool makes_floats = overload.to_float;
  std::vector<std::size_t> tensors;
  std::vector<std::size_t> numbers;
  for (std::size_t i = 0; i < call.origins.size(); ++i) {
    const std::string& name = call.guard.arguments[i].name;
    const Value& value = call.guard.arguments[i].value;
    const std::optional<std::size_t> origin = call.origins[i];
    if (last_ == nullptr && name == "dtype" && !origin && is_f32(value)) {
      const nb::str dtype(nb::module_::import_("torch").attr("get_default_dtype")());
      new (&arguments_[count_++]) Argument(arg("dtype", parse_dtype(dtype.c_str())));
      return;
    }
    if (!origin || value.as<None>() != nullptr || !is_promoted(overload, name)) continue;
    makes_floats |= is_float_number(value);
    (value.as<Number>() != nullptr ? numbers : tensors).push_back(*origin);
  }
  if (!makes_floats) return;
  for (const std::size_t position : tensors.empty() ? numbers : tensors) {
    set(position, keep(interop_helper("to_default_dtype")(nb::handle(passed_.values[position]))));
  }
}

const TensorView* CallArguments::read_tensor(nb::handle value, const Place& place) {
  static const nb::handle dlpack_method = interned("__dlpack__");
  nb::handle object = value;
  const Framework* framework = numpy_if_array(value);
  const Framework* torch = framework == nullptr ? torch_if_tensor(value) : nullptr;
  if (torch != nullptr) {
    framework = lead_ = torch;
    producer_ = {};
  }
  if (framework == nullptr) {
    if (PyType_Check(value.ptr()) || !nb::hasattr(value.type(), dlpack_method) ||
        is_numpy_scalar(value))
      return nullptr;
    object = keep(import_dlpack(value, place.is_written));
    framework = &dlpack();
    if (lead_ == nullptr) producer_ = value;
  }
  if (lead_ == nullptr) lead_ = framework;
  last_ = new (arena_.room_for<Operand>(1)) Operand{framework->read(object.ptr(), place.is_written),
                                                    object.ptr(),
                                                    framework,
                                                    place.name,
                                                    place.is_written,
                                                    last_};
  if (place.is_written && last_->view.read_only()) fail("it is read-only");
  return &last_->view;
}

}  // namespace kernary::python
