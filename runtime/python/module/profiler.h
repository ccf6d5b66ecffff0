#pragma once

#include <nanobind/nanobind.h>

namespace kernary::python {

void define_profiler(nanobind::module_& module);

}  // namespace kernary::python
