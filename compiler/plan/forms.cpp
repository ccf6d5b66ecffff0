#include "compiler/plan/forms.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "cache/types/key_rules.h"
#include "cache/types/overlap.h"

namespace kernary {

DeviceType checked_device(const Declaration& declaration, const Guard& guard) {
  const TensorPattern* first = nullptr;
  std::string_view first_name;
  for_each_tensor(guard, [&](const std::string& name, const TensorPattern& tensor) {
    if (tensor.keys) {
      if (const auto why = why_unreadable(*tensor.keys, tensor.device_type))
        fail("{}: {}", name, *why);
      if (tensor.dtype == DType::boolean && tensor.keys->has("Negative")) {
        fail("a bool tensor cannot have the dispatch key Negative");
      }
    }
    const bool is_written = name == out_name || declaration.parameter(name)->is_written;
    if (tensor.device_type == DeviceType::cpu && tensor.sizes.empty() && !is_written) return;
    if (first == nullptr) {
      first = &tensor;
      first_name = name;
    } else if (tensor.device_type != first->device_type ||
               tensor.device_index != first->device_index) {
      if (name == first_name) {
        fail("{} has tensors on both {} and {}", name, device_text(*first), device_text(tensor));
      }
      fail("{} is on {} but {} is on {}; only a 0-dim CPU input may be on another device",
           first_name, device_text(*first), name, device_text(tensor));
    }
  });
  return device_type_of(guard);
}

std::size_t wrapped_dimension(std::string_view name, std::int64_t dim, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(std::max<std::size_t>(rank, 1));
  if (dim < -count || dim >= count) {
    fail("{} is {}, which is out of range: it must be from {} to {}", name, dim, -count, count - 1);
  }
  return dim < 0 ? dim + count : dim;
}

Expr number_for(const Parameter& parameter, const Value& value) {
  if (const auto* list = value.as<List>(); list != nullptr && parameter.takes_tensors()) {
    return std::ranges::count_if(*list, [](const Value& item) { return !item.is<None>(); });
  }
  const auto* number = value.as<Number>();
  if (number != nullptr && !parameter.takes_run_time_number()) return number->bits.value();
  return value.is<None>() ? 0 : 1;
}

Recipe::Output new_output(DType dtype, std::span<const Product> sizes, const Order& order) {
  // Throws if the result could not fit in memory.
  meta_of({.dtype = dtype,
           .sizes = {sizes.begin(), sizes.end()},
           .strides = dense_strides(sizes, order)});
  Recipe::Output output{.dtype = dtype};
  for (const Product& size : sizes) output.sizes.emplace_back(size);
  output.strides.resize(order.size());
  Expr step = 1;
  for (const std::size_t dim : order) {
    output.strides[dim] = step;
    step = step * max(output.sizes[dim], 1);
  }
  return output;
}

Recipe::Output given_output(const TensorPattern& tensor, std::string_view argument,
                            std::optional<std::size_t> item) {
  const std::string name = item ? item_name(argument, *item) : std::string(argument);
  if (!has_symbols(tensor)) refuse_self_overlap(meta_of(tensor), name);
  Recipe::Output output{.dtype = tensor.dtype,
                        .argument = std::string(argument),
                        .index = static_cast<std::int64_t>(item.value_or(0))};
  for (std::size_t dim = 0; dim < tensor.sizes.size(); ++dim) {
    // With symbols, only this is found here. Each call is checked in full before it runs.
    if (has_symbols(tensor) && tensor.strides[dim] == 0 && tensor.sizes[dim] != 1) {
      fail("{} overlaps itself: strides[{}] is 0", name, dim);
    }
    output.sizes.emplace_back(tensor.sizes[dim]);
    output.strides.emplace_back(tensor.strides[dim]);
  }
  return output;
}

void add_written_outputs(Plan& plan, const std::string& name, const Value& argument) {
  if (const auto* tensor = argument.as<TensorPattern>()) {
    plan.recipe.outputs.push_back(given_output(*tensor, name));
  }
  const auto* list = argument.as<List>();
  for (std::size_t i = 0; list != nullptr && i < list->size(); ++i) {
    const auto* tensor = (*list)[i].as<TensorPattern>();
    if (tensor != nullptr) plan.recipe.outputs.push_back(given_output(*tensor, name, i));
  }
}

void require_exact_out(Plan& plan, const TensorPattern& out, const TensorPattern& result,
                       std::optional<std::size_t> item) {
  const std::string name = item ? item_name(out_name, *item) : std::string(out_name);
  require_sizes(plan, name, out.sizes, result.sizes);
  if (out.dtype != result.dtype) {
    fail("{} is {}, and for this op it must be exactly {}", name, to_string(out.dtype),
         to_string(result.dtype));
  }
}

std::string wrong_sizes(std::string_view name, std::span<const Product> given,
                        std::string_view wanted) {
  return fmt::format("{} has the sizes {}, but the result has {}", name, to_string(given), wanted);
}

void require_sizes(Plan& plan, std::string_view name, std::span<const Product> given,
                   std::span<const Product> wanted) {
  const std::string message = wrong_sizes(
      name, given, std::ranges::all_of(wanted, &Product::is_number) ? to_string(wanted) : "others");
  if (given.size() != wanted.size()) fail("{}", message);
  for (std::size_t dim = 0; dim < given.size(); ++dim) {
    plan.require(is_equal(Expr(given[dim]), Expr(wanted[dim])), message);
  }
}

}  // namespace kernary
