#pragma once

#include <nanobind/nanobind.h>

namespace kernary::python {

void define_accelerate(nanobind::module_& module);

}  // namespace kernary::python
