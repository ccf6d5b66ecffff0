#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <vector>

#include "compiler/frontend/declaration.h"
#include "runtime/python/module/call_arguments.h"
#include "runtime/python/module/invocation.h"

namespace kernary::python {

/// What a `kernary.Op` does. Its methods need the GIL.
class Callable {
 public:
  explicit Callable(Callee callee) : callee_(std::move(callee)) {}

  nanobind::object call(const Passed& passed);
  bool is_ready(const Passed& passed);
  Explanation explain(const Passed& passed);

  [[nodiscard]] const Callee& callee() const { return callee_; }
  [[nodiscard]] const std::string& name() const;
  const std::vector<Declaration>& overloads();

 private:
  Callee callee_;
  std::uint64_t version_ = 0;
  /// Each time the source was read, since a call on another thread may be using an earlier one.
  std::vector<std::shared_ptr<const std::vector<Declaration>>> overloads_;
};

}  // namespace kernary::python
