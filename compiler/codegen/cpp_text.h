#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/frontend/declaration.h"
#include "compiler/plan/loop_nest.h"

/// The pieces of generated source that are the same for every backend.
namespace kernary::cpp_text {

/// The size of the largest state that a reduction may have.
inline constexpr std::int64_t most_state_bytes = 32;

/// "Element<f16, f32>".
std::string element(const LoopNest::Tensor& tensor);

/// An expression for a compile-time argument. A list also needs a definition, which goes into
/// `statements` under this name.
std::string constant(const LoopNest::Constant& constant, bool optional, std::string_view name,
                     std::string& statements);

/// A whole program: the op's own source in `namespace kernary::kernel`, then the generated part.
std::string program(const Declaration& declaration, std::string_view generated);

/// A line of C++ whose faults the compiler will place at the op's declaration.
std::string at_declaration(std::string_view line);

/// Fails the compile unless a constant of the templates has the value that was planned for.
std::string agreed(std::string_view name, std::int64_t value);

/// The call of an elementwise or row op's body, or the making of a reduction's.
struct BodyCall {
  std::string statements;  ///< They must come before it. They read no tensor's value.
  std::string expression;
  std::vector<std::string> arguments;  ///< One for each of the nest's inputs.
};

/// `values` has an expression, of any type of number, for each of the nest's inputs that is a
/// tensor or a run-time number. `prefix` starts each name that the statements define. `row` and
/// `status` must be in scope if the body takes them.
BodyCall call_of(const Declaration& declaration, const LoopNest& nest, std::string_view name_space,
                 std::span<const std::string> values, std::string_view prefix);

/// `Body<number>`: a function object that takes a value for each of the nest's inputs that is a
/// tensor or a run-time number, and calls the op. A row op's takes the row first.
std::string body(const Declaration& declaration, const LoopNest& nest, std::size_t number = 0);

/// `Body<0>` for a reduction, which also has `identity`, `combine` and `finish`. It is made from
/// `status` and the run-time numbers given for parameters that are no tensors.
std::string reducer(const Declaration& declaration, const LoopNest& nest);

/// One line that says what was planned.
std::string summary(const Declaration& declaration, const LoopNest& nest);

}  // namespace kernary::cpp_text
