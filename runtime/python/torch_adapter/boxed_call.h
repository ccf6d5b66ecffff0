#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <optional>

#include "runtime/python/module/arena.h"
#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::adapter {

using python::Reason;

/// One call from PyTorch's dispatcher, whose arguments are the last on a stack.
class BoxedCall {
 public:
  BoxedCall(const python::Route& route, const c10::FunctionSchema& schema,
            torch::jit::Stack& stack);

  /// Replaces the arguments with the results. Or says why it cannot, and has changed nothing.
  /// `is_above_autograd` is for an op that has no derivative but that of the ops it is made of.
  std::optional<Reason> serve(const python::TorchFramework& torch, OnMiss on_miss,
                              bool is_above_autograd);

 private:
  /// What a call that cannot be served has in place of an argument.
  Argument decline(Reason reason);
  void convert_all();
  Argument convert(const c10::IValue& value, const c10::Argument& parameter);
  Argument convert_list(c10::ArrayRef<c10::IValue> items, bool is_written);
  Argument convert_wrapped_number(const at::Tensor& tensor);
  const TensorView* convert_tensor(const at::Tensor& tensor, bool is_written);
  void run(python::Invocation& call, const python::TorchFramework& torch);
  void bump_versions() const;

  const python::Route& route_;
  const c10::FunctionSchema& schema_;
  torch::jit::Stack& stack_;
  c10::ArrayRef<c10::IValue> values_;
  python::Arena arena_;
  std::span<Argument> arguments_;
  std::optional<Reason> declined_;
  std::optional<c10::Device> device_;
  bool refuses_tracked_ = false;
  bool has_floats_ = false;
  bool has_integers_ = false;
  bool has_written_ = false;
};

}  // namespace kernary::adapter
