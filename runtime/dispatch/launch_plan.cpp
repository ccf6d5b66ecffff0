// The half of LaunchPlan that works a recipe out.

#include "runtime/dispatch/launch_plan.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/types/overlap.h"
#include "compiler/plan/plan.h"

namespace kernary {
namespace {

using Source = Recipe::Operand::Source;

/// The argument, or that item of it if it is a list. Null if that is no tensor.
const TensorPattern* tensor_at(const Value& argument, std::int64_t index) {
  const auto* list = argument.as<List>();
  if (list == nullptr) return argument.as<TensorPattern>();
  return index >= 0 && index < std::ssize(*list) ? (*list)[index].as<TensorPattern>() : nullptr;
}

TensorMeta evaluate(const Recipe::Output& output, const Symbols& symbols, const Guard& call,
                    Device device) {
  if (!output.argument.empty()) {
    const Value& argument = call[output.argument];
    const TensorPattern* given = tensor_at(argument, output.index);
    if (given == nullptr) fail("a recipe writes to {}, which is no tensor", output.argument);
    const TensorMeta meta = meta_of(*given);
    refuse_self_overlap(
        meta, argument.is<List>() ? item_name(output.argument, output.index) : output.argument);
    return meta;
  }
  const std::size_t rank = std::min(output.sizes.size(), output.strides.size());
  std::array<std::int64_t, max_rank> sizes{};
  std::array<std::int64_t, max_rank> strides{};
  for (std::size_t dim = 0; dim < rank; ++dim) {
    sizes.at(dim) = output.sizes[dim].evaluate(symbols);
    strides.at(dim) = output.strides[dim].evaluate(symbols);
  }
  return {output.dtype,
          std::span(sizes).first(rank),
          {.strides = std::span(strides).first(rank), .device = device}};
}

}  // namespace

std::vector<TensorMeta> outputs_of(const Recipe& recipe, const Symbols& symbols,
                                   const Guard& call) {
  try {
    for (const Recipe::Check& check : recipe.checks) {
      if (check.condition.evaluate(symbols) == 0) fail("{}", check.message);
    }
    const Device device = device_of(call);
    std::vector<TensorMeta> outputs;
    outputs.reserve(recipe.outputs.size());
    for (const Recipe::Output& output : recipe.outputs) {
      outputs.push_back(evaluate(output, symbols, call, device));
    }
    return outputs;
  } catch (const Error& error) {
    fail("{}: {}", call.op, error.what());
  }
}

class LaunchPlan::Maker {
 public:
  Maker(LaunchPlan& ready, const Binding& call, const Symbols& symbols)
      : ready_(ready), call_(call), symbols_(symbols) {
    for (std::size_t i = 0; i < call.origins.size(); ++i) {
      const auto* list = call.guard.arguments[i].value.as<List>();
      if (list == nullptr || !call.origins[i] || (!list->empty() && list->front().is<Number>()))
        continue;
      first_items_.resize(call.origins.size());
      first_items_[i] = ready.slot_count_;
      for (std::uint32_t item = 0; item < list->size(); ++item) {
        const Slot slot = ready.slot_count_++;
        if (!(*list)[item].is<TensorPattern>()) continue;
        ready.list_items_.push_back({static_cast<Slot>(*call.origins[i]), item, slot});
      }
    }
  }

  void add_results(const Recipe& recipe) {
    ready_.results_.reserve(recipe.outputs.size());
    for (const TensorMeta& meta : outputs_of(recipe, symbols_, call_.guard)) {
      const Recipe::Output& output = recipe.outputs[ready_.results_.size()];
      if (output.argument.empty()) {
        const auto bytes = static_cast<std::size_t>(extent_of(meta).end);
        ready_.results_.push_back({meta, ready_.slot_count_++, bytes, true});
        continue;
      }
      const std::size_t argument = index_of(output.argument);
      const Slot slot = slot_of(argument, output.index);
      ready_.results_.push_back({meta, slot, 0, false});
      if (output.index == 0 && (output.argument != out_name || slot >= max_arguments)) {
        ready_.written_arguments_.emplace_back(call_.origins[argument].value(), output.argument);
      }
    }
  }

  void add_overlap_check(const Recipe& recipe) {
    if (std::ranges::all_of(ready_.results_, &Result::is_new)) return;
    std::vector<OverlapCheck::Region> regions;
    regions.reserve(call_.origins.size() + ready_.list_items_.size());
    for (std::size_t i = 0; i < call_.origins.size(); ++i) {
      const auto& [name, value, positional] = call_.guard.arguments[i];
      const auto* list = value.as<List>();
      for (std::int64_t item = 0; item < (list != nullptr ? std::ssize(*list) : 1); ++item) {
        const TensorPattern* tensor = tensor_at(value, item);
        if (tensor == nullptr || is_empty(*tensor)) continue;
        regions.push_back({slot_of(i, item), name, list != nullptr ? item : -1, meta_of(*tensor)});
      }
    }
    std::ranges::sort(regions, {}, &OverlapCheck::Region::slot);
    for (std::size_t i = 0; i < recipe.outputs.size(); ++i) {
      const Slot slot = ready_.results_[i].slot;
      const auto region = std::ranges::lower_bound(regions, slot, {}, &OverlapCheck::Region::slot);
      if (region == regions.end() || region->slot != slot) continue;
      region->is_written = true;
      region->may_be = recipe.outputs[i].may_be;
    }
    ready_.overlaps_ = OverlapCheck(ready_.op_, std::move(regions), recipe.in_place);
  }

  void add_launch(const Recipe::Launch& step, const Code& code) {
    if (step.condition.evaluate(symbols_) == 0) return;
    const auto* range = std::get_if<Recipe::Range>(&step.geometry);
    if (range == nullptr) return add_gpu_launch(step, code);
    const std::int64_t units = range->units.evaluate(symbols_);
    if (units <= 0) return;
    const std::int64_t grain = std::max<std::int64_t>(range->grain.evaluate(symbols_), 1);
    ready_.cpu_launches_.push_back(
        {inputs_of(step), code.cpu_function(step.function), units, grain, units / 2 >= grain});
    ready_.most_operands_ = std::max(ready_.most_operands_, step.operands.size());
  }

 private:
  static bool is_empty(const TensorPattern& tensor) {
    return std::ranges::count(tensor.sizes, 0, &Product::factor) != 0;
  }

  [[nodiscard]] std::size_t index_of(std::string_view name) const {
    const auto& arguments = call_.guard.arguments;
    const auto found = std::ranges::find(arguments, name, &NamedValue::name);
    if (found == arguments.end()) fail("a recipe uses {}, which its guard lacks", name);
    return found - arguments.begin();
  }

  [[nodiscard]] Slot slot_of(std::size_t argument, std::int64_t item) const {
    const bool is_list = call_.guard.arguments[argument].value.is<List>();
    return static_cast<Slot>(is_list ? first_items_.at(argument) + item
                                     : call_.origins[argument].value());
  }

  void add_gpu_launch(const Recipe::Launch& step, const Code& code) {
    const auto& grid = std::get<Recipe::Grid>(step.geometry);
    const auto evaluate = [&](const Expr& expr, std::int64_t most, std::string_view what) {
      const std::int64_t value = expr.evaluate(symbols_);
      if (value < 0 || value > most) {
        fail("{}: the call is too large for one CUDA grid: it needs {} {}, and {} is the most",
             ready_.op_, value, what, most);
      }
      return static_cast<unsigned>(value);
    };
    cuda::Geometry geometry{};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      geometry.blocks.at(axis) =
          evaluate(grid.blocks.at(axis), axis == 0 ? INT32_MAX : 65535, "blocks");
      geometry.threads.at(axis) = evaluate(grid.threads.at(axis), 1024, "threads a block");
      if (geometry.blocks.at(axis) == 0 || geometry.threads.at(axis) == 0) return;
    }
    geometry.shared_bytes = evaluate(grid.shared_bytes, INT32_MAX, "bytes of shared memory");
    if (step.operands.size() + step.integers.size() > Recipe::Grid::most_words) {
      fail("{}: the call has too many operands and dimensions for one CUDA launch", ready_.op_);
    }
    ready_.gpu_ = &cuda::gpu(ready_.results_.front().meta.device());
    const cuda::Handle function = code.cuda_function(*ready_.gpu_, step.function);
    if (geometry.shared_bytes != 0)
      ready_.gpu_->allow_shared_memory(function, geometry.shared_bytes);
    ready_.gpu_launches_.push_back({inputs_of(step), function, geometry});
  }

  Inputs inputs_of(const Recipe::Launch& step) {
    Inputs inputs;
    inputs.wires.reserve(step.operands.size());
    for (const Recipe::Operand& operand : step.operands) inputs.wires.push_back(wire(operand));
    inputs.integers.reserve(step.integers.size());
    for (const Expr& integer : step.integers) inputs.integers.push_back(integer.evaluate(symbols_));
    return inputs;
  }

  /// An empty tensor is never reached, so may have any address.
  static ArgBinding address_wire(Slot slot, DType dtype, bool is_empty) {
    if (is_empty) return {ArgBinding::Kind::constant};
    return {ArgBinding::Kind::address, static_cast<std::uint8_t>(size_of(dtype)), -1, slot};
  }

  ArgBinding wire(const Recipe::Operand& operand) {
    using enum ArgBinding::Kind;
    if (operand.source == Source::constant) return {.kind = constant, .constant = operand.index};
    if (operand.source == Source::workspace) return {.kind = copy, .from = workspace};
    if (operand.source == Source::status) return {.kind = copy, .from = status};
    if (operand.source == Source::output) {
      const Result& result = ready_.results_.at(operand.index);
      return address_wire(result.slot, result.meta.dtype(), result.meta.numel() == 0);
    }
    const std::size_t argument = index_of(operand.argument);
    const Value& value = call_.guard.arguments[argument].value;
    const bool is_tensor = operand.source == Source::element || operand.source == Source::tensor;
    if (const TensorPattern* tensor = tensor_at(value, operand.index);
        is_tensor && tensor != nullptr) {
      ArgBinding wire =
          address_wire(slot_of(argument, operand.index), tensor->dtype, is_empty(*tensor));
      if (operand.source == Source::element) wire.element_offset = operand.word == 0 ? 0 : 8;
      return wire;
    }
    const auto* number = value.as<Number>();
    if (is_tensor || number == nullptr) {
      fail("a recipe takes {} for what it is not", operand.argument);
    }
    const bool converts = operand.source == Source::real && number->kind != Kind::floating;
    if (!call_.origins[argument]) {
      const std::int64_t bits = number->bits.value_or(0);
      check_range(operand, bits);
      return {.kind = constant, .constant = converts ? real_bits(bits) : bits};
    }
    const Slot slot = slot_of(argument, 0);
    const Recipe::Operand unlimited;
    if (operand.min != unlimited.min || operand.max != unlimited.max) {
      ready_.range_checks_.push_back({slot, operand});
    }
    return {.kind = converts ? integer_to_real : copy, .from = slot};
  }

  LaunchPlan& ready_;
  const Binding& call_;
  const Symbols& symbols_;
  std::vector<Slot> first_items_;  ///< For each argument that is a list.
};

LaunchPlan::LaunchPlan(const Binding& call, const Recipe& recipe, const Symbols& symbols,
                       const Code* code, std::optional<std::size_t> stream_position)
    : stream_position_(stream_position), errors_(recipe.errors), op_(call.guard.op) {
  Maker maker(*this, call, symbols);
  maker.add_results(recipe);
  if (code != nullptr) {
    workspace_bytes_ = recipe.workspace_bytes.evaluate(symbols);
    maker.add_overlap_check(recipe);
    for (const Recipe::Launch& step : recipe.launches) maker.add_launch(step, *code);
  }
  needs_more_ = !range_checks_.empty() || workspace_bytes_ != 0 || !errors_.empty() ||
                gpu_ != nullptr || slot_count_ != status + 1 || !written_arguments_.empty() ||
                most_operands_ > few_operands;
}

}  // namespace kernary
