#include "runtime/python/module/values.h"

#include <nanobind/stl/filesystem.h>

#include "cache/base/text.h"
#include "runtime/python/interop/frameworks.h"
#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::python {
namespace {

nb::object class_named(const char* name) { return nb::module_::import_("kernary").attr(name); }

const char* name_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
      return "invalid_argument";
    case ErrorCode::miss:
      return "miss";
    case ErrorCode::compile:
      return "compile";
    case ErrorCode::load:
      return "load";
    case ErrorCode::bad_data:
      return "bad_data";
    case ErrorCode::out_of_memory:
      return "out_of_memory";
    case ErrorCode::io:
      return "io";
    case ErrorCode::damaged:
      return "damaged";
    case ErrorCode::untrusted:
      return "untrusted";
    case ErrorCode::device:
      return "device";
    case ErrorCode::interrupted:
      return "interrupted";
    case ErrorCode::internal:
      break;
  }
  return "internal";
}

nb::object exception_for(const std::exception& error) {
  const nb::object message = text_of(error.what());
  if (const auto* miss = dynamic_cast<const MissError*>(&error)) {
    return class_named("MissError")(message, text_of(miss->nearest()),
                                    to_python(miss->differences()));
  }
  const auto* ours = dynamic_cast<const Error*>(&error);
  const ErrorCode code = ours != nullptr ? ours->code() : ErrorCode::internal;
  nb::object exception =
      class_named(code == ErrorCode::compile ? "CompileError" : "Error")(message);
  exception.attr("code") = name_of(code);
  return exception;
}

}  // namespace

nb::tuple tuple_of(std::span<const std::int64_t> integers) {
  nb::list items;
  for (const std::int64_t integer : integers) items.append(integer);
  return nb::tuple(items);
}

nb::object text_of(std::string_view bytes) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is given.
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

nb::list texts_of(std::span<const std::string> texts) {
  nb::list items;
  for (const std::string& text : texts) items.append(text_of(text));
  return items;
}

nb::object to_python(std::span<const Difference> differences) {
  nb::list items;
  for (const Difference& item : differences) {
    items.append(class_named("Difference")(text_of(item.argument), text_of(to_string(item.field)),
                                           text_of(item.expected), text_of(item.actual),
                                           text_of(to_string(item))));
  }
  return nb::tuple(items);
}

nb::object to_python(const Explanation& explanation) {
  nb::list outputs;
  for (const TensorMeta& meta : explanation.outputs) {
    outputs.append(class_named("TensorMeta")(text_of(to_string(meta.dtype())),
                                             tuple_of(meta.sizes()), tuple_of(meta.strides()),
                                             text_of(to_string(meta.device()))));
  }
  return class_named("Explanation")(text_of(explanation.call), nb::tuple(outputs), explanation.hit,
                                    text_of(explanation.guard), text_of(explanation.origin),
                                    to_python(explanation.differences));
}

std::filesystem::path path_of(nb::handle path, std::string_view argument) {
  std::filesystem::path converted;
  if (!nb::try_cast(path, converted))
    fail("{}: {} is not a path", argument, nb::repr(path).c_str());
  return converted;
}

std::vector<std::filesystem::path> paths_of(nb::handle paths, std::string_view argument) {
  const bool is_one = nb::isinstance<nb::str>(paths) || nb::isinstance<nb::bytes>(paths) ||
                      !nb::isinstance<nb::iterable>(paths);
  if (is_one) return {path_of(paths, argument)};
  std::vector<std::filesystem::path> all;
  for (const nb::handle path : paths) all.push_back(path_of(path, argument));
  return all;
}

std::vector<std::string> strings_of(nb::handle values) {
  if (nb::isinstance<nb::str>(values)) return {nb::str(values).c_str()};
  std::vector<std::string> all;
  for (const nb::handle value : values) all.emplace_back(nb::str(value).c_str());
  return all;
}

void set_python_error(const std::exception& error) {
  // What a signal handler raised, such as KeyboardInterrupt, is the cause, and stands.
  if (PyErr_Occurred() != nullptr) return;
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    PyErr_NoMemory();
    return;
  }
  try {
    const nb::object exception = exception_for(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  } catch (nb::python_error& failure) {
    failure.restore();
  }
}

}  // namespace kernary::python
