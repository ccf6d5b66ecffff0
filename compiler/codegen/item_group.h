#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/codegen/emit.h"
#include "compiler/codegen/launch_writer.h"

namespace kernary {

/// The items of a foreach call that have the same dtypes. They share a function, which takes any
/// number of them, so every item is given the same number of loops.
class ItemGroup {
 public:
  ItemGroup(const Declaration& declaration, ForeachItems items, std::size_t number);

  [[nodiscard]] const ForeachItems& items() const { return items_; }
  [[nodiscard]] const LoopNest& model() const { return items_.front().nest; }
  /// Whether the first output of every item is dense along its innermost loop.
  [[nodiscard]] bool is_dense() const { return steps_.front() == "Step::dense"; }
  [[nodiscard]] std::string function_name() const;

  /// Gives the numbers, which are the same for every item, their place among the shared operands.
  void share_numbers(LaunchWriter& shared);
  /// The end of a call of a loop template: the body, the outputs and the inputs. The text is the
  /// same for every item.
  std::string arguments(LaunchWriter& writer, const ForeachItem& item, bool non_temporal) const;

 private:
  const Declaration& declaration_;
  ForeachItems items_;
  std::size_t number_;
  std::vector<std::string_view> steps_;  ///< For each of a nest's tensors.
  std::vector<std::string> numbers_;     ///< For each input; empty unless it is a number.
};

/// Moves an item's operands and integers to the end of a launch.
void append_item(Recipe::Launch& launch, Recipe::Launch item);

/// Writes each group's body, and has `add` write its function and launches.
Lowering lower_groups(const Declaration& declaration, const ForeachItems& items,
                      const std::function<void(ItemGroup&, Lowering&)>& add);

}  // namespace kernary
