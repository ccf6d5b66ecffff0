#pragma once

#include <nanobind/nanobind.h>

#include "runtime/python/adapter.h"

namespace kernary::python {

/// Null until it has been loaded. Needs the GIL.
Adapter* adapter();

void define_accelerate(nanobind::module_& module);

}  // namespace kernary::python
