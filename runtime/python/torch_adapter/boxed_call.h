#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>
#include <kernary/invocation.h>

#include <optional>

#include "runtime/python/module/arena.h"
#include "runtime/python/torch_adapter/adapter.h"

namespace kernary::adapter {

/// One call from PyTorch's dispatcher, whose arguments are the last on a stack.
class BoxedCall {
 public:
  BoxedCall(const python::Route& route, const c10::FunctionSchema& schema,
            torch::jit::Stack& stack);

  /// Replaces the arguments with the results. Or says why it cannot, and has changed nothing.
  /// `is_composite` is for an op whose only derivative is that of the ops it is made of.
  std::optional<python::Reason> serve(const python::Takeover& takeover, bool is_composite);

 private:
  std::span<const Argument> convert_all();
  Argument convert(const c10::IValue& value, const c10::Argument& parameter);
  Argument convert_list(c10::ArrayRef<c10::IValue> items, bool is_changed);
  const TensorView* convert_tensor(const at::Tensor& tensor, bool is_changed);
  std::optional<python::Reason> run(const Invocation& call, const Executor* executor);
  void return_results(c10::ArrayRef<at::Tensor> allocated);

  const python::Route& route_;
  const c10::FunctionSchema& schema_;
  torch::jit::Stack& stack_;
  c10::ArrayRef<c10::IValue> values_;
  python::Arena arena_;
  bool is_on_gpu_ = false;
  bool may_have_written_ = false;
};

}  // namespace kernary::adapter
