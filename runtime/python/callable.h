#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

#include "compiler/declaration.h"
#include "runtime/python/invocation.h"

namespace kernary::python {

/// `kernary.Op`. Its methods need the GIL, and take a tuple and a dict that may be null.
class Callable {
 public:
  explicit Callable(Callee callee) : callee_(std::move(callee)) {}

  nanobind::object call(nanobind::handle positional, nanobind::handle named);
  bool is_ready(nanobind::handle positional, nanobind::handle named);
  Explanation explain(nanobind::handle positional, nanobind::handle named);

  [[nodiscard]] const Callee& callee() const { return callee_; }
  [[nodiscard]] const std::string& name() const;
  /// Good until the op's source is read again.
  const std::vector<Declaration>& overloads();

 private:
  Callee callee_;
  std::uint64_t version_ = 0;
  std::shared_ptr<const std::vector<Declaration>> overloads_;
};

}  // namespace kernary::python
