#pragma once

#include <string>

#include "compiler/plan.h"

/// The pieces of generated source that are the same for every backend.
namespace kernary::cpp_text {

/// "Element<f16, f32>".
std::string element(const Plan::Tensor& tensor);

/// The op's own source, in `namespace kernary::kernel`, followed by `Body`: a function object that
/// takes a value for each of the plan's inputs that is a tensor or a run-time number, and calls the
/// op.
std::string body(const Declaration& declaration, const Plan& plan);

/// One line that says what was planned.
std::string summary(const Declaration& declaration, const Plan& plan, std::string_view loop);

}  // namespace kernary::cpp_text
