#include "compiler/codegen/item_group.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "cache/base/text.h"
#include "compiler/codegen/cpp_text.h"

namespace kernary {
namespace {

std::string group_key(const LoopNest& nest) {
  return join(nest.tensors(), " ", [](const LoopNest::Tensor* tensor) {
    return cpp_text::element(*tensor) + (tensor->device == DeviceType::cpu ? "" : "@");
  });
}

}  // namespace

ItemGroup::ItemGroup(const Declaration& declaration, ForeachItems items, std::size_t number)
    : declaration_(declaration), items_(std::move(items)), number_(number) {
  std::size_t rank = 1;
  for (const ForeachItem& item : items_) rank = std::max(rank, item.nest.sizes.size());
  // Each tensor gets a step that suits all the items.
  steps_.resize(model().tensors().size());
  for (ForeachItem& item : items_) {
    const bool strides_matter = item.nest.count() != 0 && item.nest.count() != 1;
    item.nest.sizes.resize(rank, 1);
    for (std::size_t i = 0; LoopNest::Tensor * tensor : item.nest.tensors()) {
      tensor->strides.resize(rank, 0);
      std::string_view& step = steps_[i++];
      const std::string_view own = step_of(tensor->strides[0]);
      if (strides_matter) step = step.empty() || step == own ? own : "Step::strided";
    }
  }
  std::ranges::replace(steps_, "", "Step::dense");
}

std::string ItemGroup::function_name() const {
  return fmt::format("kernary_{}_{}", declaration_.name, number_);
}

void ItemGroup::share_numbers(LaunchWriter& shared) {
  for (const LoopNest::Input& input : model().inputs) {
    const auto* given = std::get_if<LoopNest::RunTimeNumber>(&input.value);
    numbers_.push_back(given != nullptr ? fmt::format("same({})", shared.number(*given)) : "");
  }
}

std::string ItemGroup::arguments(LaunchWriter& writer, const ForeachItem& item,
                                 bool non_temporal) const {
  const LoopNest& nest = item.nest;
  std::vector<std::string> outputs;
  if (declaration_.has_result()) {
    const LoopNest::Tensor& output = nest.outputs.front();
    outputs = {non_temporal ? writer.streamed(output) : writer.tensor(output, steps_.front())};
  }
  if (!declaration_.joined.empty()) {
    outputs = {fmt::format("shifted({}, {})", outputs.front(), writer.integer(item.offset))};
  }
  std::string inputs;
  for (std::size_t i = 0, tensors = 1; i < nest.inputs.size(); ++i) {
    std::string text = numbers_[i];
    if (const auto* tensor = std::get_if<LoopNest::Tensor>(&nest.inputs[i].value)) {
      text = writer.tensor(*tensor, steps_[tensors++]);
      if (nest.inputs[i].parameter->is_written) outputs.push_back(text);
    }
    if (!text.empty()) inputs += ",\n      " + text;
  }
  return fmt::format("Body<{}>{{status}},\n      outputs({}){}", number_, fmt::join(outputs, ", "),
                     inputs);
}

void append_item(Recipe::Launch& launch, Recipe::Launch item) {
  std::ranges::move(item.operands, std::back_inserter(launch.operands));
  std::ranges::move(item.integers, std::back_inserter(launch.integers));
}

Lowering lower_groups(const Declaration& declaration, const ForeachItems& items,
                      const std::function<void(ItemGroup&, Lowering&)>& add) {
  // Sorted, so that the order of the items has no bearing on the code.
  std::map<std::string, ForeachItems> groups;
  for (const ForeachItem& item : items) groups[group_key(item.nest)].push_back(item);
  Lowering lowering;
  std::vector<std::string_view> dtypes;
  for (auto& [key, members] : groups) {
    ItemGroup group(declaration, std::move(members), dtypes.size());
    lowering.source += cpp_text::body(declaration, group.model(), dtypes.size());
    add(group, lowering);
    dtypes.push_back(to_string(group.model().computed));
  }
  lowering.summary = fmt::format("{} over lists of {}", declaration.name, fmt::join(dtypes, ", "));
  return lowering;
}

}  // namespace kernary
