#include "runtime/ready_call.h"

#include <kernary/current_stream.h>

#include <algorithm>

#include "cache/overlap.h"
#include "cache/text.h"
#include "compiler/plan.h"
#include "runtime/status.h"

namespace kernary {
namespace {

using Source = Recipe::Operand::Source;

/// Where the caller gave the argument of this name. Nothing if it is a default.
std::optional<std::uint8_t> position_of(std::string_view name, const Binding& call) {
  const auto& arguments = call.guard.arguments;
  const auto found = std::ranges::find(arguments, name, &NamedValue::name);
  if (found == arguments.end()) fail("a recipe uses {}, which its guard lacks", name);
  return call.origins[found - arguments.begin()];
}

TensorMeta evaluate(const Recipe::Output& output, const Symbols& symbols, const Guard& call) {
  if (!output.argument.empty()) {
    const auto* given = call[output.argument].as<TensorPattern>();
    if (given == nullptr) fail("a recipe writes to {}, which is no tensor", output.argument);
    const TensorMeta meta = meta_of(*given);
    if (overlaps_itself(meta)) {
      fail("{}: {} overlaps itself: with the strides {}, several elements have one address",
           call.op, output.argument, to_string(given->strides));
    }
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
          {.strides = std::span(strides).first(rank), .device = device_of(call)}};
}

}  // namespace

std::vector<TensorMeta> outputs_of(const Recipe& recipe, const Symbols& symbols,
                                   const Guard& call) {
  std::vector<TensorMeta> outputs;
  outputs.reserve(recipe.outputs.size());
  for (const Recipe::Output& output : recipe.outputs) {
    outputs.push_back(evaluate(output, symbols, call));
  }
  return outputs;
}

ReadyCall::ReadyCall(const Binding& call, const Recipe& recipe, const Symbols& symbols,
                     const Code* code, std::optional<std::size_t> stream_position)
    : stream_position_(stream_position),
      workspace_bytes_(recipe.workspace_bytes.evaluate(symbols)),
      errors_(recipe.errors),
      op_(call.guard.op),
      result_(evaluate(recipe.outputs.front(), symbols, call.guard)) {
  if (const std::string& out = recipe.outputs.front().argument; !out.empty()) {
    output_ = position_of(out, call).value_or(fresh_output);
    if (code != nullptr) add_neighbours(call, recipe.in_place);
  } else {
    result_bytes_ = extent_of(result_).end;
  }
  for (const Recipe::Launch& step : recipe.launches) {
    if (code == nullptr || step.condition.evaluate(symbols) == 0) continue;
    Launch launch{};
    const auto is_cpu = std::holds_alternative<Recipe::Range>(step.geometry);
    if (!(is_cpu ? aim_at_cpu(launch, step, symbols, *code)
                 : aim_at_gpu(launch, step, symbols, *code)))
      continue;
    if (step.operands.size() > max_operands) fail("{}: a launch has too many operands", op_);
    launch.wires.reserve(step.operands.size());
    for (const Recipe::Operand& operand : step.operands)
      launch.wires.push_back(wire(operand, call));
    launch.integers.reserve(step.integers.size());
    for (const Expr& integer : step.integers) launch.integers.push_back(integer.evaluate(symbols));
    launches_.push_back(std::move(launch));
  }
  needs_more_ =
      !range_checks_.empty() || workspace_bytes_ != 0 || !errors_.empty() || gpu_ != nullptr;
}

bool ReadyCall::aim_at_cpu(Launch& launch, const Recipe::Launch& step, const Symbols& symbols,
                           const Code& code) {
  const auto& range = std::get<Recipe::Range>(step.geometry);
  launch.kernel = code.cpu_function(step.function);
  launch.units = range.units.evaluate(symbols);
  launch.grain = std::max<std::int64_t>(range.grain.evaluate(symbols), 1);
  launch.is_parallel = launch.units / 2 >= launch.grain;
  return launch.units > 0;
}

ReadyCall::Wire ReadyCall::wire(const Recipe::Operand& operand, const Binding& call) {
  using enum Wire::Kind;
  const auto bytes_of = [](DType dtype) { return static_cast<std::uint8_t>(size_of(dtype)); };
  if (operand.source == Source::output) return {address, output_, {}, bytes_of(result_.dtype())};
  if (operand.source == Source::workspace) return {copy, workspace, {}};
  if (operand.source == Source::status) return {copy, status, {}};
  const auto position = position_of(operand.argument, call);
  const Value& value = call.guard[operand.argument];
  const bool is_element = operand.source == Source::element;
  const bool is_tensor = is_element || operand.source == Source::tensor;
  const auto* tensor = value.as<TensorPattern>();
  if (is_tensor && tensor != nullptr && position) {
    return {address,
            *position,
            {},
            bytes_of(tensor->dtype),
            static_cast<std::int8_t>(is_element ? 8 * operand.index : -1)};
  }
  const auto* number = value.as<Number>();
  if (is_tensor || number == nullptr) {
    fail("a recipe takes {} for what it is not", operand.argument);
  }
  const bool converts = operand.source == Source::real && number->kind != Kind::floating;
  if (!position) {
    const std::int64_t bits = number->bits.value_or(0);
    check_range(operand, bits);
    return {constant, 0, converts ? real_bits(bits) : bits};
  }
  const Recipe::Operand unlimited;
  if (operand.min != unlimited.min || operand.max != unlimited.max) {
    range_checks_.push_back({*position, operand});
  }
  return {converts ? integer_to_real : copy, *position, {}};
}

void ReadyCall::add_neighbours(const Binding& call, bool in_place) {
  const Extent out = extent_of(result_);
  neighbours_.reserve(call.origins.size() - 1);
  for (std::size_t i = 0; i < call.origins.size(); ++i) {
    const NamedValue& argument = call.guard.arguments[i];
    const auto* tensor = argument.value.as<TensorPattern>();
    const std::size_t from = call.origins[i].value_or(output_);
    if (tensor == nullptr || from == output_) continue;
    const TensorMeta meta = meta_of(*tensor);
    if (meta.device() != result_.device() || result_.numel() == 0) continue;
    const Extent input = extent_of(meta);
    const auto nearest = static_cast<std::uint64_t>(out.begin) - input.end + 1;
    const auto beyond = static_cast<std::uint64_t>(out.end) - input.begin;
    neighbours_.push_back({nearest, beyond - nearest, static_cast<std::uint8_t>(from),
                           in_place && same_elements(meta, result_), argument.name, meta});
  }
}

Tensor ReadyCall::run_with_all(Values& values, const Host& host) const {
  for (const RangeCheck& check : range_checks_) {
    try {
      check_range(check.operand, values[check.from]);
    } catch (const Error& error) {
      fail("{}: {}", op_, error.what());
    }
  }
  // Made current, so that the host's allocator can ask for it too.
  std::optional<StreamGuard> named;
  if (stream_position_) named.emplace(Stream(result_.device(), values[*stream_position_]));
  std::shared_ptr<void> memory = host.allocate(result_bytes_, result_.device());
  const std::shared_ptr<void> scratch = host.allocate(workspace_bytes_, result_.device());
  std::int32_t code = 0;
  values[fresh_output] = std::bit_cast<std::int64_t>(memory.get());
  values[workspace] = std::bit_cast<std::int64_t>(scratch.get());
  values[status] = std::bit_cast<std::int64_t>(&code);
  if (gpu_ != nullptr) {
    launch_on_gpu(values);
  } else {
    launch(values, host);
  }
  raise_status(op_, errors_, code);
  return {TensorView(std::bit_cast<void*>(values[output_]), result_), std::move(memory)};
}

void ReadyCall::check_closely(const Neighbour& input, std::int64_t address,
                              std::int64_t out) const {
  if (out == 0) refuse_null(output_);
  if (overlap(result_, input.meta, address - out)) {
    fail("{}: out partly overlaps {}; it must be the very same elements, or separate memory", op_,
         input.name);
  }
}

void ReadyCall::refuse_null(std::size_t position) const {
  fail("{}: argument {} has elements, but its data pointer is null", op_, position + 1);
}

}  // namespace kernary
