#include <algorithm>
#include <map>

#include "cache/base/limits.h"
#include "cache/base/text.h"
#include "cache/guard/schema.h"

namespace kernary {
namespace {

using Problem = std::optional<std::string>;
/// For each parameter, the index of the argument that was given for it.
using Assignment = std::vector<std::optional<std::size_t>>;

Problem assign(const Guard& given, const Schema& schema, Assignment& assignment) {
  assignment.assign(schema.size(), std::nullopt);
  for (std::size_t i = 0; i < given.arguments.size(); ++i) {
    const std::string_view name = given.arguments[i].name;
    std::size_t position = i;
    if (!name.empty()) {
      // PyTorch's schemas say `self` where its Python functions say `input`.
      position = std::ranges::find_if(schema,
                                      [&](const Parameter& parameter) {
                                        return parameter.name == name ||
                                               (parameter.name == "self" && name == "input");
                                      }) -
                 schema.begin();
      if (position == schema.size()) {
        std::vector<std::string_view> names;
        for (const Parameter& parameter : schema) names.emplace_back(parameter.name);
        const std::string hint = suggestion(name, names);
        return fmt::format(
            "unknown argument '{}'{}", printable(name),
            hint.empty() ? fmt::format("; the arguments are {}", fmt::join(names, ", ")) : hint);
      }
    } else if (position >= schema.size() || schema[position].keyword_only) {
      return fmt::format("too many positional arguments: it takes {}",
                         std::ranges::count(schema, false, &Parameter::keyword_only));
    }
    if (assignment[position]) return fmt::format("{} is given twice", schema[position].name);
    assignment[position] = i;
  }
  return std::nullopt;
}

/// Checks the arguments in their parameters' order, and counts in `suited` those that pass.
Problem check(const Guard& given, const Schema& schema, const Assignment& assignment,
              std::size_t& suited) {
  for (suited = 0; suited < schema.size(); ++suited) {
    const Parameter& parameter = schema[suited];
    const auto& origin = assignment[suited];
    if (!origin) {
      if (parameter.default_value) continue;
      return fmt::format("the argument {} is missing", parameter.name);
    }
    const Value& value = given.arguments[*origin].value;
    const auto* tensor = value.as<TensorPattern>();
    if (tensor != nullptr && parameter.type == ParameterType::tensor && parameter.takes(*tensor)) {
      continue;  // The usual case, spared a copy.
    }
    Value copy = value;
    if (Problem problem = conform(copy, parameter)) return problem;
  }
  return std::nullopt;
}

Binding arrange(Guard given, const Schema& schema, const Assignment& assignment) {
  Binding binding{{std::move(given.op), {}, std::move(given.constraints)}, 0, {}};
  binding.guard.arguments.reserve(schema.size());
  binding.origins.reserve(schema.size());
  bool positional = true;
  for (std::size_t position = 0; position < schema.size(); ++position) {
    const Parameter& parameter = schema[position];
    const auto& origin = assignment[position];
    Value value = origin ? std::move(given.arguments[*origin].value)
                         : parameter.default_value.value_or(None{});
    if (origin && !value.is<TensorPattern>()) conform(value, parameter);
    positional = positional && !parameter.keyword_only && !parameter.default_value;
    if (value.is<None>() && parameter.default_value && parameter.default_value->is<None>())
      continue;
    binding.guard.arguments.push_back({parameter.name, std::move(value), positional});
    binding.origins.push_back(origin);
  }
  return binding;
}

/// Makes a parameter take all that its namesake in another overload does.
void widen(Parameter& parameter, const Parameter& other) {
  parameter.dtypes |= other.dtypes;
  parameter.least_rank = std::min(parameter.least_rank, other.least_rank);
  parameter.most_rank = std::max(parameter.most_rank, other.most_rank);
  if (other.choices.empty()) parameter.choices.clear();
  for (const std::string& choice : other.choices) {
    if (parameter.choices.empty() || std::ranges::count(parameter.choices, choice) != 0) continue;
    parameter.choices.push_back(choice);
  }
}

/// Why no overload binds. Those that got furthest have the most useful complaint, and if they
/// stop at one argument, it says what any of them would take.
std::string why_unbound(const Guard& given, std::span<const Schema> overloads) {
  std::string complaint;
  std::size_t furthest = 0;
  std::optional<Parameter> widest;
  Assignment assignment;
  for (const Schema& schema : overloads) {
    std::size_t suited = 0;
    Problem problem = assign(given, schema, assignment);
    const bool assigned = !problem;
    if (assigned) problem = check(given, schema, assignment, suited);
    const std::size_t progress = assigned ? suited + 1 : 0;
    if (progress < furthest) continue;
    if (std::exchange(furthest, progress) != progress) widest.reset();
    complaint = std::move(problem).value();
    if (!assigned || !assignment[suited]) continue;
    const Parameter& refuser = schema[suited];
    if (!widest || widest->name != refuser.name || widest->type != refuser.type) widest = refuser;
    widen(*widest, refuser);
    Value value = given.arguments[*assignment[suited]].value;
    complaint = conform(value, *widest).value_or(complaint);
  }
  return complaint;
}

void check_list_items(const Guard& guard) {
  std::size_t count = 0;
  for (const NamedValue& argument : guard.arguments) {
    if (const auto* list = argument.value.as<List>()) count += list->size();
  }
  limits::list_items.check(count);
}

/// Numbers each `*` by its place in the bound guard, which is where its canonical text has it.
void renumber_wildcards(Guard& guard) {
  std::map<std::string, std::string> names;
  const auto renumber = [&](Product& product) {
    if (std::ranges::none_of(product.symbols(), is_wildcard)) return;
    Product renamed = product.factor();
    for (const std::string& symbol : product.symbols()) {
      const std::string fresh = wildcard_name(names.size());
      renamed = renamed * Product::symbol(is_wildcard(symbol)
                                              ? names.try_emplace(symbol, fresh).first->second
                                              : symbol);
    }
    product = renamed;
  };
  for_each_tensor(guard, [&](const std::string&, TensorPattern& tensor) {
    std::ranges::for_each(tensor.sizes, renumber);
    std::ranges::for_each(tensor.strides, renumber);
  });
}

}  // namespace

Binding bind(Guard given, std::span<const Schema> overloads) {
  for_each_tensor(given, [&](const std::string&, const TensorPattern& tensor) {
    if (!tensor.file.empty()) {
      fail("{}: {} is a file; write the tensor's metadata here, such as f32[2,3]", given.op,
           tensor.file);
    }
  });
  Binding binding = bind_arguments(std::move(given), overloads);
  if (has_symbols(binding.guard) || !binding.guard.constraints.empty()) {
    renumber_wildcards(binding.guard);
    check_matchable(binding.guard);
  }
  return binding;
}

Binding bind_arguments(Guard given, std::span<const Schema> overloads) {
  Assignment assignment;
  for (std::size_t overload = 0; overload < overloads.size(); ++overload) {
    const Schema& schema = overloads[overload];
    std::size_t suited = 0;
    if (assign(given, schema, assignment) || check(given, schema, assignment, suited)) continue;
    Binding binding = arrange(std::move(given), schema, assignment);
    binding.overload = overload;
    check_list_items(binding.guard);
    return binding;
  }
  fail("{}: {}", given.op, why_unbound(given, overloads));
}

Guard with_number_kinds(Guard guard, const Schema& schema) {
  for (NamedValue& argument : guard.arguments) {
    auto* number = argument.value.as<Number>();
    const auto parameter = std::ranges::find(schema, argument.name, &Parameter::name);
    if (number != nullptr && parameter->takes_run_time_number()) number->bits.reset();
  }
  return guard;
}

}  // namespace kernary
