#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <optional>

#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::adapter {

bool is_written(const c10::Argument& parameter);
/// A dtype is an integer on the stack.
bool is_dtype(const c10::Argument& parameter);

/// Why the call must be left to PyTorch, if its arguments show that Kernary might differ from it in
/// a value, an error or a warning. It errs on the side of PyTorch. `is_composite` is for an op
/// whose only derivative is that of the ops it is made of.
std::optional<python::Reason> screen(const python::Route& route, const c10::FunctionSchema& schema,
                                     c10::ArrayRef<c10::IValue> arguments, bool is_composite);

}  // namespace kernary::adapter
