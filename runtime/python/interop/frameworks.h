#pragma once

#include <nanobind/nanobind.h>

#include <filesystem>

#include "runtime/python/interop/framework.h"

namespace kernary::python {

namespace nb = nanobind;

class Adapter;

/// A module that the program has imported, or a null object. Kernary imports no library itself.
inline nb::object if_imported(nb::handle name) { return nb::steal(PyImport_GetModule(name.ptr())); }

/// A name that is kept for good, since a static must not release it after Python has ended.
inline nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

/// A function of kernary/_interop.py, which handles the rarer cases.
inline nb::object interop_helper(const char* function) {
  static const nb::handle name = interned("kernary._interop");
  const nb::object imported = if_imported(name);
  // Another thread may be in the middle of importing it.
  nb::object found = imported ? nb::getattr(imported, function, nb::handle()) : nb::object();
  return found ? found : nb::module_::import_(name).attr(function);
}

/// For an object that `numpy_if_array` has seen. From NumPy 2.6, a scalar has `__dlpack__` too.
bool is_numpy_scalar(nb::handle object);

// Each of these is null if the object is not a tensor of that library.
const Framework* numpy_if_array(nb::handle object);
const Framework* torch_if_tensor(nb::handle object);

// These import the library if need be.
const Framework& numpy();
const Framework& pytorch();

/// Null until `load_adapter` has been called.
Adapter* torch_adapter();
void load_adapter(const std::filesystem::path& path);

/// Its tensors are `kernary.Tensor`, through which those of any other library are read and made.
const Framework& dlpack();
/// A `kernary.Tensor` on the memory of any object that has `__dlpack__`.
nb::object import_dlpack(nb::handle producer, bool is_written);

void define_dlpack(nb::module_& module);

}  // namespace kernary::python
