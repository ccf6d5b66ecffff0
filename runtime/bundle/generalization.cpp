// The planner is the judge of what an op needs. Sizes are turned into symbols a few at a time, the
// fewest first, and each change that the planner accepts is kept.

#include "runtime/bundle/generalization.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <tuple>

#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "cache/guard/match.h"
#include "compiler/codegen/program.h"
#include "compiler/plan/layout.h"

namespace kernary {
namespace {

/// Every subset of this many equal sizes is tried. Of more, only the likely ones are.
constexpr std::size_t most_sizes_to_split = 6;
/// A call with more sizes, such as a long list of tensors, is not tried one size at a time.
constexpr std::size_t most_sizes_to_try = 256;

/// The strides of a tensor like `seen` that has other sizes. Dense dimensions stay dense, and
/// broadcast ones stay broadcast, because kernels are built for that. Any other stride is free.
std::vector<Product> free_strides(const TensorPattern& seen, const std::vector<Product>& sizes,
                                  std::size_t& wildcards) {
  std::vector<Product> strides = contiguous_strides(sizes);
  if (seen.strides == contiguous_strides(seen.sizes) || product_of(seen.sizes) == 0) return strides;
  Order order = row_major(sizes.size());
  std::ranges::stable_sort(order, {}, [&](std::size_t dim) {
    return std::pair(std::abs(seen.strides[dim].factor()), seen.sizes[dim] != 1);
  });
  Product dense = 1;
  std::optional<Product> dense_as_seen = 1;
  for (const std::size_t dim : order) {
    if (sizes[dim] == 1) continue;  // Its stride addresses nothing.
    if (seen.strides[dim] == 0) {
      strides[dim] = 0;
    } else if (seen.strides[dim] == dense_as_seen) {
      strides[dim] = std::exchange(dense, dense * sizes[dim]);
      dense_as_seen = *dense_as_seen * seen.sizes[dim];
    } else {
      strides[dim] = Product::symbol(wildcard_name(wildcards++));
      if (seen.sizes[dim] != 1) dense_as_seen.reset();
    }
  }
  return strides;
}

class Generalizer {
 public:
  Generalizer(const OpDefinition& op, const Call& call)
      : op_(op), call_(call), overload_(op.overloads()[op.bind(call.guard()).overload]) {
    for_each_tensor(call.guard(), [&](const std::string& argument, const TensorPattern& tensor) {
      for (std::size_t dim = 0; dim < tensor.sizes.size(); ++dim) {
        by_value_[tensor.sizes[dim].factor()].push_back(sizes_.size());
        sizes_.push_back(
            {argument, &tensor, dim, tensor.sizes.size() - dim, tensor.sizes[dim].factor()});
      }
    });
  }

  std::vector<GeneralGuard> run() && {
    Labels labels(sizes_.size());
    if (!is_served(labels)) return {{call_.guard(), fixed_sizes(labels)}};
    if (sizes_.size() > most_sizes_to_try) {
      for (const auto& [value, equal] : by_value_) {
        for (const std::size_t size : equal) labels[size] = value == 1 ? 0 : equal.front() + 1;
      }
      return {result(is_served(labels) ? labels : Labels(sizes_.size()))};
    }
    for (const auto& [value, equal] : by_value_) {
      if (value != 1) free_sizes(equal, labels);
    }
    Sizes ones = by_value_[1];
    Labels first_varies = labels;
    free_sizes(ones, first_varies);
    const Labels all_vary = with_ones_joined(first_varies);
    if (all_vary == first_varies) return {result(all_vary)};
    std::ranges::reverse(ones);
    free_sizes(ones, labels);
    // A size that is 1 in only some of these guards has not stayed fixed.
    const GeneralGuard general = result(all_vary);
    return {general,
            {result(first_varies).guard, general.fixed},
            {result(labels).guard, general.fixed}};
  }

 private:
  struct Size {
    std::string argument;
    const TensorPattern* tensor;  ///< In `call_`.
    std::size_t dim;
    std::size_t from_end;
    std::int64_t value;
  };
  /// Places in `sizes_`.
  using Sizes = std::vector<std::size_t>;
  /// For each size, 0 if it is a number. Those with one label share a symbol.
  using Labels = std::vector<std::size_t>;

  /// The subsets of some equal sizes that might share a symbol, the smallest first.
  [[nodiscard]] std::vector<Sizes> subsets_of(const Sizes& equal) const {
    std::vector<Sizes> subsets;
    if (equal.size() <= most_sizes_to_split) {
      for (unsigned mask = 1; mask < (1U << equal.size()); ++mask) {
        Sizes& subset = subsets.emplace_back();
        for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
          subset.push_back(equal[std::countr_zero(rest)]);
        }
      }
    } else {
      std::map<std::size_t, Sizes> aligned;
      std::map<std::size_t, Sizes> leading;
      for (const std::size_t size : equal) {
        subsets.push_back({size});
        aligned[sizes_[size].from_end].push_back(size);
        leading[sizes_[size].dim].push_back(size);
      }
      for (const auto* groups : {&aligned, &leading}) {
        for (const auto& [place, group] : *groups) subsets.push_back(group);
      }
      subsets.push_back(equal);
    }
    std::ranges::stable_sort(subsets, {}, &Sizes::size);
    return subsets;
  }

  void free_sizes(const Sizes& equal, Labels& labels) const {
    for (Sizes subset : subsets_of(equal)) {
      const std::size_t taken = std::erase_if(subset, [&](auto size) { return labels[size] != 0; });
      // A small subset that has lost a member has been tried as what is left.
      if (subset.empty() || (taken != 0 && equal.size() <= most_sizes_to_split)) continue;
      Labels trial = labels;
      for (const std::size_t size : subset) trial[size] = subset.front() + 1;
      if (is_served(trial, subset.front())) labels = std::move(trial);
    }
  }

  /// Reads each broadcast against a size of 1 as a batch of one.
  [[nodiscard]] Labels with_ones_joined(Labels labels) const {
    const Sizes& ones = by_value_.at(1);
    for (const std::size_t size : ones) {
      for (const std::size_t other : ones) {
        if (labels[size] != 0 || labels[other] != other + 1) continue;
        labels[size] = labels[other];
        if (!is_served(labels, size)) labels[size] = 0;
      }
    }
    return labels;
  }

  [[nodiscard]] Guard guard_for(const Labels& labels, std::vector<Product>& symbols) const {
    Guard guard = call_.guard();
    std::map<std::size_t, std::size_t> numbers;
    std::size_t wildcards = 0;
    for_each_tensor(guard, [&](const std::string&, TensorPattern& tensor) {
      std::vector<Product> sizes = tensor.sizes;
      for (Product& size : sizes) {
        if (const std::size_t label = labels[symbols.size()]; label != 0) {
          const std::size_t number = numbers.try_emplace(label, numbers.size()).first->second;
          const std::string letter(1, static_cast<char>('A' + (number % 26)));
          size = Product::symbol(number < 26 ? letter : letter + std::to_string(number / 26));
        }
        symbols.push_back(size);
      }
      tensor.strides = free_strides(tensor, sizes, wildcards);
      tensor.sizes = std::move(sizes);
    });
    return has_symbols(guard) ? guard : call_.guard();
  }

  /// Whether the op can serve the guard, and if a size is named, with another value of it.
  [[nodiscard]] bool is_served(const Labels& labels, std::optional<std::size_t> size = {}) const {
    throw_if_interrupted();
    try {
      std::vector<Product> sizes;
      const Binding binding = op_.bind(guard_for(labels, sizes));
      const Guard& guard = binding.guard;
      const std::optional<Symbols> values = match(guard, call_);
      if (!values || &op_.overloads()[binding.overload] != &overload_) return false;
      const Plan plan = make_plan(overload_, guard);
      if (plan.recipe.outputs.empty()) return false;  // A graph whose text is not loaded.
      if (size && !can_vary(plan.recipe, guard, *values, sizes[*size].symbols().front())) {
        return false;
      }
      // Some needs show only when the code is written.
      if (plan.device != DeviceType::meta) {
        make_variants(op_, plan,
                      plan.device == DeviceType::cuda ? Target::parse("sm_80") : Target::native());
      }
      return true;
    } catch (const Interrupted&) {
      throw;
    } catch (const Error&) {
      return false;
    }
  }

  /// A planner may accept a symbol, and then have each call checked for the one value that works.
  static bool can_vary(const Recipe& recipe, const Guard& guard, const Symbols& seen,
                       const std::string& symbol) {
    const std::int64_t value = *seen.find(symbol);
    return std::ranges::any_of(
        std::array{value + 1, value - 1, 2 * value}, [&](std::int64_t other) {
          Symbols values;
          for (const std::string_view name : symbols_of(guard)) {
            const std::int64_t* known = seen.find(name);
            values.set(name, name == symbol ? other : known != nullptr ? *known : 1);
          }
          return other > 0 && std::ranges::all_of(recipe.checks, [&](const Recipe::Check& check) {
                   return check.condition.evaluate(values) != 0;
                 });
        });
  }

  [[nodiscard]] std::string name_of(const Size& size) const {
    const auto* list = call_.guard()[size.argument].as<List>();
    if (list == nullptr) return size.argument;
    const auto tensor_of = [](const Value& item) { return item.as<TensorPattern>(); };
    return item_name(size.argument,
                     std::ranges::find(*list, size.tensor, tensor_of) - list->begin());
  }

  [[nodiscard]] std::vector<std::string> fixed_sizes(const Labels& labels) const {
    const bool broadcasts =
        overload_.form != Declaration::Form::general && overload_.form != Declaration::Form::graph;
    // The items of a list that have the same size share a line.
    std::map<std::tuple<std::string, std::size_t, std::int64_t>, Sizes> alike;
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      const Size& size = sizes_[i];
      if (labels[i] == 0 && (size.value != 1 || !broadcasts))
        alike[{size.argument, size.dim, size.value}].push_back(i);
    }
    std::map<std::size_t, std::size_t> others;
    for (const auto& [key, places] : alike) others[places.front()] = places.size() - 1;
    std::vector<std::string> fixed;
    for (const auto& [first, more] : others) {
      const Size& size = sizes_[first];
      fixed.push_back(fmt::format("{}{}: sizes[{}] is {}", name_of(size),
                                  more == 0 ? "" : fmt::format(" and {} more", more), size.dim,
                                  size.value));
    }
    return fixed;
  }

  [[nodiscard]] GeneralGuard result(const Labels& labels) const {
    std::vector<Product> sizes;
    return {op_.bind(guard_for(labels, sizes)).guard, fixed_sizes(labels)};
  }

  const OpDefinition& op_;
  const Call& call_;
  const Declaration& overload_;
  std::vector<Size> sizes_;  ///< Of all the tensors, in order.
  std::map<std::int64_t, Sizes> by_value_;
};

}  // namespace

std::vector<GeneralGuard> generalize_call(const OpDefinition& op, const Call& call) {
  return Generalizer(op, call).run();
}

std::size_t count_free_strides(const Guard& guard) {
  return std::ranges::count_if(symbols_of(guard), is_wildcard);
}

std::size_t count_free_strides(const Call& call) {
  std::size_t wildcards = 0;
  for_each_tensor(call.guard(), [&](const std::string&, const TensorPattern& tensor) {
    free_strides(tensor, tensor.sizes, wildcards);
  });
  return wildcards;
}

}  // namespace kernary
