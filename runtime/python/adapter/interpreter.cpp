#include "runtime/python/adapter/interpreter.h"

#include <kernary/error.h>
#include <torch/csrc/autograd/python_variable.h>

#include "runtime/python/adapter/tensors.h"

namespace kernary::adapter {
namespace {

class Tensors final : public python::TorchFramework {
 public:
  TensorView read(PyObject* tensor, bool is_written) const override {
    try {
      return view_of(THPVariable_Unpack(tensor), is_written);
    } catch (const c10::Error& error) {
      throw Error(error.what_without_backtrace());
    }
  }

  PyObject* allocate(const TensorMeta& meta, void*& data) const override {
    try {
      at::TensorBase tensor = adapter::allocate(meta);
      data = tensor.mutable_data_ptr();
      return THPVariable_Wrap(std::move(tensor));
    } catch (const std::exception&) {
      // So that running out of GPU memory is the exception that PyTorch programs catch.
      torch::translate_exception_to_python(std::current_exception());
      return nullptr;
    }
  }

  bool is_tracked(PyObject* tensor) const override {
    return adapter::is_tracked(THPVariable_Unpack(tensor));
  }

  void note_write(PyObject* tensor) const override {
    c10::TensorImpl& self = *THPVariable_Unpack(tensor).unsafeGetTensorImpl();
    if (self.is_inference() && !c10::InferenceMode::is_enabled()) refuse_inference_write();
    self.bump_version();
  }
};

}  // namespace

const python::Framework& tensors() {
  static const auto* const instance = new Tensors;  // Never destroyed: threads outlive statics.
  return *instance;
}

void raise_through_torch(const std::exception& error) {
  const pybind11::gil_scoped_acquire gil;
  python::set_python_error(error);
  python_error carried;
  carried.persist();  // The error may reach Python on another thread, as from a backward pass.
  throw std::move(carried);
}

}  // namespace kernary::adapter
