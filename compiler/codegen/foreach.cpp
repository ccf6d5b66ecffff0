#include "compiler/plan/foreach.h"

#include <algorithm>
#include <map>

#include "cache/base/text.h"
#include "compiler/codegen/cpp_text.h"
#include "compiler/codegen/launch_writer.h"

namespace kernary {
namespace {

constexpr std::int64_t steps_per_thread = 4;

std::string group_key(const LoopNest& nest) {
  return join(nest.tensors(), " ", [](const LoopNest::Tensor* tensor) {
    return cpp_text::element(*tensor) + (tensor->device == DeviceType::cpu ? "" : "@");
  });
}

/// One function, and the launches of it that cover a group's items.
class GroupLowering {
 public:
  GroupLowering(const Declaration& declaration, std::vector<ForeachItem> items, std::size_t number)
      : declaration_(declaration),
        items_(std::move(items)),
        model_(items_.front().nest),
        is_cuda_(model_.device == DeviceType::cuda),
        number_(number),
        shared_(model_.device) {
    unify_loops();
    if (is_cuda_) {
      shared_.fixed_words = Recipe::Grid::most_words;
      shared_.operand({Recipe::Operand::Source::constant});  // How many operands there are.
      lanes_ = steps_.front() == "Step::dense" ? cuda_lanes(model_.tensors()) : 1;
    }
    for (const LoopNest::Input& input : model_.inputs) {
      const auto* given = std::get_if<LoopNest::RunTimeNumber>(&input.value);
      numbers_.push_back(given != nullptr ? fmt::format("same({})", shared_.number(*given)) : "");
    }
    report_ = shared_.report(declaration);
    if (!is_cuda_) share_totals();
  }

  void add_to(Lowering& lowering) {
    LaunchWriter sample(model_.device, "item_");
    const std::string loop = write_item(sample, items_.front(), 0);
    const std::size_t shared_operands = shared_.launch.operands.size();
    const std::string statements = fmt::format(
        "  each_item<{}, {}, {}>(operands, {}, [&](const auto* item_operands, const i64* "
        "item_integers, {}) {{\n"
        "{}  }});\n{}",
        shared_operands, sample.launch.operands.size(), sample.launch.integers.size(),
        is_cuda_ ? "integers" : totals_ + ", begin, end",
        is_cuda_ ? "i64 unit" : "i64 first, i64 last",
        sample.streaming(fmt::format("    {};\n", loop)), report_);
    lowering.source +=
        cpp_text::body(declaration_, model_, number_) +
        shared_.kernel(fmt::format("kernary_{}_{}", declaration_.name, number_), statements);

    std::vector<const ForeachItem*> with_work;
    for (const ForeachItem& item : items_) {
      if (item.nest.count() != 0) with_work.push_back(&item);
    }
    const std::size_t item_words = sample.launch.operands.size() + sample.launch.integers.size();
    const std::size_t at_once =
        is_cuda_
            ? std::max<std::size_t>((Recipe::Grid::most_words - shared_operands) / item_words, 1)
            : with_work.size();
    for (std::span rest(with_work); !rest.empty();) {
      const std::size_t count = std::min(at_once, rest.size());
      lowering.launches.push_back(launch_of(rest.first(count)));
      rest = rest.subspan(count);
    }
  }

 private:
  /// Gives every item the same number of loops, and each tensor a step that suits them all.
  void unify_loops() {
    std::size_t rank = 1;
    for (const ForeachItem& item : items_) rank = std::max(rank, item.nest.sizes.size());
    steps_.resize(model_.tensors().size());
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

  void share_totals() {
    std::vector<Expr> lengths;
    for (const ForeachItem& item : items_) lengths.emplace_back(item.row_elements);
    const std::vector<Expr> totals = {Expr(items_.front().rows), sum_of(lengths)};
    streams_ =
        steps_.front() == "Step::dense" && is_worth_streaming(model_.output, totals[0] * totals[1]);
    totals_ = shared_.integers(totals);
  }

  [[nodiscard]] Expr runs_of(const LoopNest& nest) const {
    return ceil_divide(Expr(nest.sizes[0]), lanes_) * Expr(nest.count(1));
  }

  /// Returns the call of the loop template, which is the same for every item.
  std::string write_item(LaunchWriter& writer, const ForeachItem& item, Expr first_block) const {
    const LoopNest& nest = item.nest;
    const std::size_t rank = nest.sizes.size();
    writer.integer(is_cuda_ ? std::move(first_block) : Expr(item.row_elements));
    std::string start;
    if (is_cuda_) {
      start = fmt::format("rows_in_steps<{}, {}>(unit, {}", rank, lanes_,
                          writer.integers(std::vector{runs_of(nest), Expr(nest.sizes[0])}));
      std::vector<Expr> counts(nest.sizes.begin(), nest.sizes.end() - 1);
      if (!counts.empty()) counts[0] = ceil_divide(counts[0], lanes_);
      writer.divisors(counts);
    } else {
      start = fmt::format("rows<{}>({}, first, last", rank, writer.integers(nest.sizes));
    }
    std::vector<std::string> outputs;
    if (declaration_.has_result())
      outputs = {streams_ ? writer.streamed(nest.output)
                          : writer.tensor(nest.output, steps_.front())};
    if (!declaration_.joined.empty()) {
      outputs = {fmt::format("shifted({}, {})", outputs.front(), writer.integer(item.offset))};
    }
    std::string inputs;
    for (std::size_t i = 0, tensors = 1; i < nest.inputs.size(); ++i) {
      std::string text = numbers_[i];
      if (const auto* tensor = std::get_if<LoopNest::Tensor>(&nest.inputs[i].value)) {
        const std::string_view step = steps_[tensors++];
        text = writer.tensor(*tensor, step);
        if (nest.inputs[i].parameter->is_written) outputs.push_back(text);
      }
      if (!text.empty()) inputs += ",\n      " + text;
    }
    return fmt::format("{}, Body<{}>{{status}},\n      together({}){})", start, number_,
                       fmt::join(outputs, ", "), inputs);
  }

  [[nodiscard]] Recipe::Launch launch_of(std::span<const ForeachItem* const> items) const {
    Recipe::Launch launch = shared_.launch;
    std::vector<Expr> amounts;  // Elements on a CPU, and blocks on a GPU.
    for (const ForeachItem* item : items) {
      LaunchWriter writer(model_.device);
      write_item(writer, *item, is_cuda_ ? sum_of(amounts) : 0);
      std::ranges::move(writer.launch.operands, std::back_inserter(launch.operands));
      std::ranges::move(writer.launch.integers, std::back_inserter(launch.integers));
      amounts.push_back(is_cuda_
                            ? ceil_divide(runs_of(item->nest), block_threads * steps_per_thread)
                            : Expr(item->nest.count()));
    }
    if (is_cuda_) {
      launch.operands.front().index = std::ssize(launch.operands);
      launch.geometry = Recipe::Grid{{sum_of(amounts), 1, 1}, {block_threads, 1, 1}, 0};
    } else {
      launch.geometry = Recipe::Range{sum_of(amounts), elements_per_thread};
    }
    return launch;
  }

  const Declaration& declaration_;
  std::vector<ForeachItem> items_;
  const LoopNest& model_;
  bool is_cuda_;
  std::size_t number_;
  LaunchWriter shared_;
  std::vector<std::string_view> steps_;  ///< For each of a nest's tensors.
  std::vector<std::string> numbers_;     ///< For each input; empty unless it is a number.
  std::int64_t lanes_ = 1;
  std::string report_;
  bool streams_ = false;
  std::string totals_;
};

}  // namespace

Lowering lower_foreach(const Declaration& declaration, std::span<const ForeachItem> items) {
  // Sorted, so that the order of the items has no bearing on the code.
  std::map<std::string, std::vector<ForeachItem>> groups;
  for (const ForeachItem& item : items) groups[group_key(item.nest)].push_back(item);
  Lowering lowering;
  std::vector<std::string_view> dtypes;
  for (auto& [key, group] : groups) {
    const DType dtype = group.front().nest.computed;
    GroupLowering(declaration, std::move(group), dtypes.size()).add_to(lowering);
    dtypes.push_back(to_string(dtype));
  }
  const bool is_cuda = items.front().nest.device == DeviceType::cuda;
  if (is_cuda) lowering.source += cpp_text::agreed("steps_per_thread", steps_per_thread);
  lowering.source = cpp_text::program(declaration, lowering.source);
  lowering.summary = fmt::format("{} over lists of {}", declaration.name, fmt::join(dtypes, ", "));
  lowering.templates = is_cuda ? "loops/cuda/lists.h" : "loops/cpu/lists.h";
  return lowering;
}

}  // namespace kernary
