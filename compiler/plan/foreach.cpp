#include "compiler/plan/foreach.h"

#include <algorithm>
#include <map>

#include "cache/base/checked.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/plan/forms.h"
#include "compiler/plan/operands.h"
#include "compiler/plan/promotion.h"

namespace kernary {
namespace {

/// A sum of sizes whose total is read after each one. Like terms are merged as they come, so that
/// reading it costs no more as the list grows.
class RunningSum {
 public:
  void add(const Product& size) {
    std::int64_t& factor = factors_[size.symbols()];
    factor = checked_add(factor, size.factor());
  }

  [[nodiscard]] Expr total() const {
    std::vector<Expr> terms;
    for (const auto& [symbols, factor] : factors_) {
      Product term = factor;
      for (const std::string& name : symbols) term = term * Product::symbol(name);
      terms.emplace_back(term);
    }
    return sum_of(terms);
  }

 private:
  std::map<std::vector<std::string>, std::int64_t> factors_;
};

class ForeachPlanner {
 public:
  ForeachPlanner(const Declaration& declaration, const Guard& guard)
      : declaration_(declaration),
        guard_(guard),
        plan_{.device = checked_device(declaration, guard)} {
    count_items();
  }

  Plan run() && {
    if (!declaration_.joined.empty()) {
      join();
    } else {
      plan_.recipe.in_place = true;
      for (std::size_t i = 0; i < count_; ++i) for_item(i, [&] { add_item(i); });
      add_written_outputs();
    }
    plan_.loops = std::move(items_);
    return std::move(plan_);
  }

 private:
  /// Null for an argument that is the same for every item. An optional list may be empty.
  [[nodiscard]] const List* list_of(const NamedValue& argument) const {
    return declaration_.parameter(argument.name)->takes_tensors() ? argument.value.as<List>()
                                                                  : nullptr;
  }

  void count_items() {
    for (const NamedValue& argument : guard_.arguments) {
      const List* list = list_of(argument);
      if (list == nullptr || (list->empty() && declaration_.parameter(argument.name)->optional &&
                              argument.name != out_name))
        continue;
      if (first_list_.empty()) {
        first_list_ = argument.name;
        count_ = list->size();
        if (count_ == 0) fail("{} is empty; it needs one tensor at least", argument.name);
      } else if (list->size() != count_) {
        fail("{} has {} tensors, but {} has {}", argument.name, list->size(), first_list_, count_);
      }
    }
    if (first_list_.empty() || first_list_ == out_name) fail("no argument is a list of tensors");
  }

  void for_item(std::size_t item, const std::function<void()>& work) const {
    try {
      work();
    } catch (const Error& error) {
      fail_within(fmt::format("item {}", item), error);
    }
  }

  [[nodiscard]] Guard item_guard(std::size_t item) const {
    Guard one{guard_.op, {}, {}};
    for (const NamedValue& argument : guard_.arguments) {
      const List* list = list_of(argument);
      one.arguments.push_back({argument.name, list == nullptr ? argument.value
                                              : list->empty() ? Value()
                                                              : (*list)[item]});
    }
    return one;
  }

  void add_item(std::size_t item) {
    const Guard guard = item_guard(item);
    Operands operands(declaration_, guard);
    LoopNest& nest = operands.nest;
    if (declaration_.has_result()) {
      Recipe::Output output =
          operands.write_results(nest.sizes, operands.order_like_inputs()).front();
      nest.outputs.front().source.index = static_cast<std::int64_t>(item);
      if (!output.argument.empty()) output.index = static_cast<std::int64_t>(item);
      plan_.recipe.outputs.push_back(std::move(output));
    } else {
      lead_with_written(nest, guard);
    }
    const Product count = nest.count();
    add(item, {std::move(nest), 0, 1, count});
  }

  /// The loops follow the first tensor that is written.
  static void lead_with_written(LoopNest& nest, const Guard& guard) {
    for (const LoopNest::Input& input : nest.inputs) {
      const auto* tensor = std::get_if<LoopNest::Tensor>(&input.value);
      if (tensor == nullptr || !input.parameter->is_written) continue;
      const std::string& name = input.parameter->name;
      const std::vector<Product>& sizes = guard[name].as<TensorPattern>()->sizes;
      if (sizes != nest.sizes) {
        fail("{} has the sizes {}, but the arguments broadcast to {}", name, to_string(sizes),
             to_string(nest.sizes));
      }
      if (kind_of(tensor->stored) < kind_of(tensor->used)) {
        fail("{} is {}, which cannot hold the {} that the call computes in", name,
             to_string(tensor->stored), to_string(tensor->used));
      }
      if (nest.outputs.empty()) nest.outputs = {*tensor};
    }
    if (nest.outputs.empty()) fail("no tensor is given to write to");
  }

  void add(std::size_t item, ForeachItem added) {
    LoopNest& nest = added.nest;
    if (nest.device != plan_.device) fail("it is on the CPU, and other items are not");
    for (LoopNest::Input& input : nest.inputs) {
      auto* tensor = std::get_if<LoopNest::Tensor>(&input.value);
      if (tensor != nullptr && guard_[input.parameter->name].is<List>()) {
        tensor->source.index = static_cast<std::int64_t>(item);
      }
    }
    simplify_loops(nest);
    items_.push_back(std::move(added));
  }

  void add_written_outputs() {
    for (const NamedValue& argument : guard_.arguments) {
      const List* list =
          declaration_.parameter(argument.name)->is_written ? list_of(argument) : nullptr;
      for (std::size_t i = 0; list != nullptr && i < list->size(); ++i) {
        plan_.recipe.outputs.push_back(
            given_output(*(*list)[i].as<TensorPattern>(), argument.name, i));
      }
    }
  }

  /// The items' results are slices of one tensor, as in torch.cat.
  void join() {
    const List& list = *guard_[first_list_].as<List>();
    Promotion promotion;
    std::vector<std::size_t> parts;
    for (std::size_t i = 0; i < count_; ++i) {
      TensorPattern tensor = *list[i].as<TensorPattern>();
      if (tensor.sizes.empty()) fail("{} is 0-dim, so cannot be joined", item_name(first_list_, i));
      // PyTorch lets an empty 1-D tensor stand beside those of any rank.
      if (tensor.sizes != std::vector<Product>{0}) parts.push_back(i);
      promotion.add(as_promoted(declaration_, tensor));
    }
    if (parts.empty()) parts = {0};
    const std::size_t rank = list[parts.front()].as<TensorPattern>()->sizes.size();
    const bool is_all_empty =
        list[parts.front()].as<TensorPattern>()->sizes == std::vector<Product>{0};
    const std::int64_t given = guard_[declaration_.joined].as<Number>()->bits.value();
    const std::size_t dim = wrapped_dimension(declaration_.joined, is_all_empty ? 0 : given, rank);

    std::vector<Product> sizes = list[parts.front()].as<TensorPattern>()->sizes;
    std::vector<Expr> lengths;
    const Order channels_last = {1, 3, 2, 0};
    bool is_channels_last = rank == 4;
    for (const std::size_t i : parts) {
      const TensorPattern& tensor = *list[i].as<TensorPattern>();
      if (tensor.sizes.size() == rank) sizes[dim] = tensor.sizes[dim];
      if (tensor.sizes != sizes) {
        fail("{} has the sizes {}, which differ from the {} of {} outside dimension {}",
             item_name(first_list_, i), to_string(tensor.sizes),
             to_string(list[parts.front()].as<TensorPattern>()->sizes),
             item_name(first_list_, parts.front()), dim);
      }
      lengths.emplace_back(sizes[dim]);
      const Layout layout{tensor.sizes, tensor.strides};
      is_channels_last = is_channels_last && is_dense_in(layout, channels_last) &&
                         !is_dense_in(layout, row_major(rank));
    }
    sizes[dim] = plan_.derived.add(sum_of(lengths));
    const DType computed = promotion.result().value();
    const DType result = Operands(declaration_, item_guard(parts.front()), computed).result_dtype();
    const Order order = is_channels_last ? channels_last : row_major(rank);
    TensorPattern slice = joined_result(result, sizes, order);
    const std::size_t row_dims = std::ranges::find(order, dim) - order.begin() + 1;

    RunningSum offset;
    for (const std::size_t part : parts) {
      for_item(part, [&] {
        Guard guard = item_guard(part);
        slice.sizes = guard[first_list_].as<TensorPattern>()->sizes;
        std::erase_if(guard.arguments,
                      [](const NamedValue& each) { return each.name == out_name; });
        guard.arguments.push_back({std::string(out_name), slice});
        Operands operands(declaration_, guard, computed);
        operands.write_results(operands.nest.sizes, row_major(operands.nest.sizes.size()));
        std::vector<Product> inside_out;
        for (const std::size_t each : order) inside_out.push_back(slice.sizes[each]);
        add(part, {std::move(operands.nest), offset.total() * Expr(slice.strides[dim]),
                   product_of(std::span(inside_out).subspan(row_dims)),
                   product_of(std::span(inside_out).first(row_dims))});
        offset.add(slice.sizes[dim]);
      });
    }
  }

  TensorPattern joined_result(DType dtype, const std::vector<Product>& sizes, const Order& order) {
    const auto* out = guard_[out_name].as<TensorPattern>();
    if (out != nullptr) {
      require_sizes(plan_, out_name, out->sizes, sizes);
      plan_.recipe.outputs = {given_output(*out, out_name)};
      return *out;
    }
    plan_.recipe.outputs = {new_output(dtype, sizes, order)};
    TensorPattern result = *guard_[first_list_].as<List>()->front().as<TensorPattern>();
    result.dtype = dtype;
    result.keys.reset();
    result.strides = dense_strides(sizes, order);
    return result;
  }

  const Declaration& declaration_;
  const Guard& guard_;
  Plan plan_;
  std::string first_list_;
  std::size_t count_ = 0;
  ForeachItems items_;
};

}  // namespace

Plan plan_foreach(const Declaration& declaration, const Guard& guard) {
  return ForeachPlanner(declaration, guard).run();
}

}  // namespace kernary
