#pragma once

#include <nanobind/nanobind.h>

#include "runtime/python/module/callable.h"

namespace kernary::python {

/// A new `kernary.Op`.
nanobind::object make_op(Op op);
/// Throws if the object is no `kernary.Op`.
Callable& callable_of(nanobind::handle op);

void define_op(nanobind::module_& module);

}  // namespace kernary::python
