#pragma once

#include <nanobind/nanobind.h>

namespace kernary::python {

/// What kernary/_bundles.py needs of <kernary/bundle.h>.
void define_bundles(nanobind::module_& module);

}  // namespace kernary::python
