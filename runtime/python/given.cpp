#include "runtime/python/given.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "cache/text.h"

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

const Parameter* parameter_named(const Schema& schema, std::string_view name) {
  const auto found = std::ranges::find(schema, name == "input" ? "self" : name, &Parameter::name);
  return found != schema.end() ? &*found : nullptr;
}

bool is_written(const Parameter* parameter) {
  return parameter != nullptr && (parameter->is_written || parameter->name == out_name);
}

}  // namespace

Given::Given(std::string_view op, const Schema& schema, nb::handle positional, nb::handle named)
    : op_(op) {
  const auto count = static_cast<std::size_t>(PyTuple_Size(positional.ptr()));
  arguments_ = arena_.room_for<Argument>(count + (named ? PyDict_Size(named.ptr()) : 0));
  for (std::size_t i = 0; i < count; ++i) {
    const Parameter* parameter = i < schema.size() ? &schema[i] : nullptr;
    const bool is_declared = parameter != nullptr && !parameter->keyword_only;
    add(PyTuple_GetItem(positional.ptr(), static_cast<Py_ssize_t>(i)),
        is_declared ? Place{parameter->name, is_written(parameter)} : Place{"an argument", false},
        false);
  }
  if (!named) return;
  // Reading a tensor can run any code, which must not change a dict that is being walked.
  for (const auto [key, value] : nb::borrow<nb::dict>(keep(nb::steal(PyDict_Copy(named.ptr()))))) {
    const std::string_view name = utf8_of(key);
    if (name.empty()) fail("{}: unknown argument ''", op_);
    add(value, {name, is_written(parameter_named(schema, name))}, true);
  }
}

void Given::add(nb::handle value, Place place, bool is_named) {
  try {
    const Argument argument = convert(value, place);
    new (&arguments_[count_++]) Argument(is_named ? arg(place.name, argument) : argument);
  } catch (const Error& error) {
    fail("{}: {}: {}", op_, place.name, error.what());
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const std::string message =
        fmt::format("{}: {}: {}", op_, place.name, nb::str(error.value()).c_str());
    nb::raise_from(error, nb::object(nb::module_::import_("kernary").attr("Error")).ptr(), "%s",
                   message.c_str());
  }
  const bool is_first = !destination_ || place.name == out_name;
  if (place.is_written && is_first && !value.is_none()) destination_ = value;
}

Argument Given::convert(nb::handle value, Place place) {
  PyObject* object = value.ptr();
  if (PyFloat_CheckExact(object)) return PyFloat_AsDouble(object);
  if (PyLong_CheckExact(object)) return integer_of(value);
  if (PyBool_Check(object)) return object == Py_True;
  if (value.is_none()) return std::nullopt;
  if (PyUnicode_CheckExact(object)) return utf8_of(value);
  if (const TensorView* tensor = read_tensor(value, place)) return *tensor;
  if (PyList_Check(object) || PyTuple_Check(object)) return convert_list(value, place);
  return convert_other(value, place);
}

Argument Given::convert_list(nb::handle list, Place place) {
  // A copy, because another thread may change the list while the kernel runs.
  const auto items = nb::borrow<nb::tuple>(keep(nb::tuple(list)));
  const std::size_t size = items.size();
  auto* tensors = arena_.room_for<const TensorView*>(size);
  auto* integers = arena_.room_for<std::int64_t>(size);
  std::size_t integer_count = 0;
  for (std::size_t i = 0; i < size; ++i) {
    const nb::handle item = items[i];
    if (item.is_none()) {
      tensors[i] = nullptr;
    } else if (!PyLong_Check(item.ptr()) && (tensors[i] = read_tensor(item, place)) != nullptr) {
      continue;
    } else if (PyIndex_Check(item.ptr()) != 0 && !PyBool_Check(item.ptr())) {
      integers[integer_count++] = integer_of(item);
    } else {
      fail("a list must hold tensors or integers, not {}", nb::inst_name(item).c_str());
    }
  }
  if (integer_count == size) return std::span<const std::int64_t>(integers, size);
  if (integer_count != 0) fail("a list must hold only tensors, or only integers");
  return std::span<const TensorView* const>(tensors, size);
}

Argument Given::convert_other(nb::handle value, Place place) {
  static const nb::handle name = interned("kernary._interop");
  nb::object interop = if_imported(name);
  if (!interop) interop = nb::module_::import_(name);
  const nb::object found = interop.attr("classify")(value);
  const nb::handle plain = keep(found[1]);
  const std::string_view kind = utf8_of(keep(found[0]));
  if (kind == "dtype") return parse_dtype(utf8_of(plain));
  if (kind == "device") return parse_device(utf8_of(plain));
  return convert(plain, place);
}

const TensorView* Given::read_tensor(nb::handle value, Place place) {
  static const nb::handle dlpack_method = interned("__dlpack__");
  nb::handle object = value;
  const Framework* framework = numpy_if_array(value);
  if (framework == nullptr && (framework = torch_if_tensor(value)) != nullptr) {
    lead_ = framework;
    producer_ = {};
  }
  if (framework == nullptr) {
    if (PyType_Check(value.ptr()) || !nb::hasattr(value.type(), dlpack_method)) return nullptr;
    object = keep(import_dlpack(value));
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
