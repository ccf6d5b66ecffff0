#pragma once

#include "compiler/plan/layout.h"
#include "compiler/plan/plan.h"

// The planner of each form, and the rules that they share. `make_plan` names the op in an error.

namespace kernary {

Plan plan_elementwise(const Declaration& declaration, const Guard& guard);
/// The reduction and row forms.
Plan plan_rows(const Declaration& declaration, const Guard& guard);
Plan plan_general(const Declaration& declaration, const Guard& guard);
Plan plan_foreach(const Declaration& declaration, const Guard& guard);

/// Where the call runs. Throws if a tensor is elsewhere, or does not hold plain values.
DeviceType checked_device(const Declaration& declaration, const Guard& guard);

/// Counts a negative one from the end. As in PyTorch, a 0-dim tensor has the dimension 0.
std::size_t wrapped_dimension(std::string_view name, std::int64_t dim, std::size_t rank);

/// What a parameter's name means in a size: an int's or a bool's value, a list's count of tensors,
/// and otherwise whether it is given.
Expr number_for(const Parameter& parameter, const Value& value);

/// A result that the runtime allocates.
Recipe::Output new_output(DType dtype, std::span<const Product> sizes, const Order& order);
/// One that the caller supplies. Throws if it overlaps itself. `item` is set if it is in a list.
Recipe::Output given_output(const TensorPattern& tensor, std::string_view argument,
                            std::optional<std::size_t> item = {});

/// Makes each tensor of an argument that the op changes one of the plan's outputs.
void add_written_outputs(Plan& plan, const std::string& name, const Value& argument);

/// Has an `out` be refused unless it has the result's sizes and dtype.
void require_exact_out(Plan& plan, const TensorPattern& out, const TensorPattern& result,
                       std::optional<std::size_t> item);

/// The message for an `out` that lacks the result's sizes.
std::string wrong_sizes(std::string_view name, std::span<const Product> given,
                        std::string_view wanted);

/// Has an `out` be refused unless it has the result's sizes.
void require_sizes(Plan& plan, std::string_view name, std::span<const Product> given,
                   std::span<const Product> wanted);

}  // namespace kernary
