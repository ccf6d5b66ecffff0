#include "runtime/python/torch_adapter/layout.h"

#include <ATen/EmptyTensor.h>
#include <ATen/TensorIterator.h>
#include <c10/util/strides.h>

#include <algorithm>

#include "runtime/python/torch_adapter/tensors.h"

namespace kernary::adapter {
namespace {

using InputRole = python::Route::Parameter::Role;

/// The tensors from which PyTorch would lay out one result of an elementwise op.
struct Inputs {
  c10::SmallVector<const at::Tensor*, 4> tensors;
  bool has_operand_number = false;
  bool is_of_list = false;
  bool has_mixed_dtypes = false;
};

Inputs inputs_of(const python::Route& route, c10::ArrayRef<c10::IValue> arguments,
                 std::size_t item) {
  Inputs inputs;
  std::optional<c10::ScalarType> dtype;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const InputRole role = route.parameters[i].role;
    const bool is_list = arguments[i].isTensorList();
    const c10::IValue& value = is_list ? arguments[i].toListRef().at(item) : arguments[i];
    inputs.is_of_list |= is_list;
    inputs.has_operand_number |= role == InputRole::operand_number;
    if (!value.isTensor() || !value.toTensor().defined()) continue;
    const at::Tensor& tensor = *inputs.tensors.emplace_back(&value.toTensor());
    if (role == InputRole::mask || tensor.unsafeGetTensorImpl()->is_wrapped_number()) continue;
    inputs.has_mixed_dtypes |= dtype.value_or(tensor.scalar_type()) != tensor.scalar_type();
    dtype = tensor.scalar_type();
  }
  return inputs;
}

/// Whether all inputs have the planned layout, and no dimension of size 1 leaves any doubt.
bool all_have_layout(const Inputs& inputs, c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  return std::ranges::count(sizes, 1) == 0 &&
         std::ranges::all_of(inputs.tensors, [&](const at::Tensor* tensor) {
           return tensor->dim() == 0 || (tensor->sizes() == sizes && tensor->strides() == strides);
         });
}

/// On a CPU, PyTorch converts an input before it lays out the result, which closes any gaps.
bool may_convert_a_tensor_with_gaps(const Inputs& inputs, DType result) {
  return std::ranges::any_of(inputs.tensors, [&](const at::Tensor* tensor) {
    const bool keeps_dtype =
        tensor->is_floating_point() || find_dtype(tensor->scalar_type()) == result;
    return !tensor->is_non_overlapping_and_dense() && (inputs.has_mixed_dtypes || !keeps_dtype);
  });
}

/// Asks PyTorch itself, for a result on the meta device.
c10::DimVector iterator_strides(const Inputs& inputs) {
  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false).check_all_same_device(false);
  config.declare_static_dtype_and_device(c10::kByte, c10::kMeta).add_owned_output(at::TensorBase());
  for (const at::Tensor* tensor : inputs.tensors) config.add_const_input(*tensor);
  if (inputs.has_operand_number)
    config.add_owned_const_input(at::detail::empty_cpu({}, c10::kByte));
  // Allocating that result is a dispatcher call, which no mode should see.
  const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::python_ks);
  return c10::DimVector(config.build().output().strides());
}

}  // namespace

bool has_contiguous_strides(const at::TensorBase& tensor) {
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  std::int64_t expected = 1;
  for (std::size_t dim = sizes.size(); dim-- > 0; expected *= sizes[dim]) {
    if (strides[dim] != expected) return false;
  }
  return true;
}

std::optional<c10::DimVector> pytorch_strides(const python::Route& route,
                                              c10::ArrayRef<c10::IValue> arguments,
                                              const TensorMeta& planned, std::size_t item) {
  const c10::IntArrayRef sizes(planned.sizes().data(), planned.rank());
  const c10::IntArrayRef ours(planned.strides().data(), planned.rank());
  c10::DimVector theirs = c10::contiguous_strides(sizes);
  if (!route.rules.contiguous_result) {
    const Inputs inputs = inputs_of(route, arguments, item);
    const auto is_plain = [](const at::Tensor* tensor) { return has_contiguous_strides(*tensor); };
    if (!std::ranges::all_of(inputs.tensors, is_plain)) {
      if (all_have_layout(inputs, sizes, ours)) return c10::DimVector(ours);
      // PyTorch's foreach ops have one rule on a CPU and another on a GPU.
      if (inputs.is_of_list) return std::nullopt;
      if (may_convert_a_tensor_with_gaps(inputs, planned.dtype())) return std::nullopt;
      theirs = iterator_strides(inputs);
    }
  }
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1 && theirs[dim] != ours[dim]) return std::nullopt;
  }
  return theirs;
}

}  // namespace kernary::adapter
