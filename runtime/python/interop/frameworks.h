#pragma once

#include <nanobind/nanobind.h>

#include "runtime/python/interop/framework.h"

namespace kernary::python {

namespace nb = nanobind;

/// A module that the program has imported, or a null object. Kernary imports no library itself.
inline nb::object if_imported(nb::handle name) { return nb::steal(PyImport_GetModule(name.ptr())); }

/// A name that is kept for good, since a static must not release it after Python has ended.
inline nb::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

// Each of these is null if the object is not a tensor of that library.
const Framework* numpy_if_array(nb::handle object);
const Framework* torch_if_tensor(nb::handle object);

// These import the library if need be.
const Framework& numpy();
const TorchFramework& pytorch();

/// Its tensors are `kernary.Tensor`, through which those of any other library are read and made.
const Framework& dlpack();
/// A `kernary.Tensor` on the memory of any object that has `__dlpack__`.
nb::object import_dlpack(nb::handle producer);

void define_dlpack(nb::module_& module);

}  // namespace kernary::python
