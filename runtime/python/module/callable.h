#pragma once

#include <kernary/op.h>
#include <nanobind/nanobind.h>

#include <memory>
#include <string>
#include <vector>

#include "compiler/frontend/op_definition.h"
#include "runtime/python/module/call_arguments.h"

namespace kernary::python {

/// What a `kernary.Op` does. Its methods need the GIL.
class Callable {
 public:
  explicit Callable(Op op) : op_(std::move(op)) {}

  nanobind::object call(const Passed& passed);
  bool is_ready(const Passed& passed);
  Explanation explain(const Passed& passed);

  [[nodiscard]] const Op& op() const { return op_; }
  [[nodiscard]] const std::string& name() const { return op_.name(); }
  const OpDefinition& definition();

 private:
  Op op_;
  std::uint64_t version_ = 0;
  /// Each time the source was read, since a call on another thread may be using an earlier one.
  std::vector<std::shared_ptr<const OpDefinition>> definitions_;
};

/// Whether the op has a result for each item of its lists, and not a fixed number of them.
bool returns_tensor_list(const Declaration& declaration);

}  // namespace kernary::python
