#pragma once

#include <nanobind/nanobind.h>

namespace kernary::python {

/// What kernary.torch reads from ops' declarations.
void define_declarations(nanobind::module_& module);

}  // namespace kernary::python
