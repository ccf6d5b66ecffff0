#include "runtime/python/module/call_arguments.h"

#include <algorithm>

#include "cache/base/text.h"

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

bool is_written(const Schema& schema, std::string_view name) {
  if (name == out_name) return true;
  const auto found = std::ranges::find(schema, name == "input" ? "self" : name, &Parameter::name);
  return found != schema.end() && found->is_written;
}

}  // namespace

CallArguments::CallArguments(std::string_view op, const Schema& schema, const Passed& passed)
    : op_(op) {
  const Py_ssize_t named_count = passed.names != nullptr ? PyTuple_Size(passed.names) : 0;
  arguments_ = arena_.room_for<Argument>(passed.positional_count + named_count);
  PyObject* const* value = passed.values;
  for (std::size_t i = 0; i < passed.positional_count; ++i) {
    const bool is_declared = i < schema.size() && !schema[i].keyword_only;
    const Place place{is_declared ? std::string_view(schema[i].name) : "an argument",
                      is_declared && schema[i].is_written};
    add(*value++, place, false);
  }
  for (Py_ssize_t i = 0; i < named_count; ++i) {
    const std::string_view name = utf8_of(PyTuple_GetItem(passed.names, i));
    if (name.empty()) fail("{}: unknown argument ''", op_);
    add(*value++, {name, is_written(schema, name)}, true);
  }
}

void CallArguments::add(nb::handle value, const Place& place, bool is_named) {
  try {
    auto* argument = new (&arguments_[count_++]) Argument(convert(value, place));
    if (is_named) *argument = arg(place.name, *argument);
  } catch (const Error& error) {
    fail("{}: {}: {}", op_, place.name, error.what());
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const std::string message =
        fmt::format("{}: {}: {}", op_, place.name, nb::str(error.value()).c_str());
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
  if (PyUnicode_CheckExact(object)) return utf8_of(value);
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
