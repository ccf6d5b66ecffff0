#include "runtime/python/torch_adapter/interpreter.h"

#include <torch/csrc/Exceptions.h>

#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::adapter {

void raise_through_torch(const std::exception& error) {
  const pybind11::gil_scoped_acquire gil;
  python::set_python_error(error);
  python_error carried;
  carried.persist();  // The error may reach Python on another thread, as from a backward pass.
  throw std::move(carried);
}

}  // namespace kernary::adapter
