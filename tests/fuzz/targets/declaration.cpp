#include "compiler/codegen/program.h"
#include "compiler/frontend/op_definition.h"
#include "compiler/frontend/string_choices.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/targets.h"

namespace kernary::fuzz {
namespace {

/// What the calls to plan differ in.
struct SampleCall {
  Product size;
  std::size_t rank;
  std::int64_t integer;
  DeviceType device;
  bool gives_optionals;
};

TensorPattern sample_tensor(const Parameter& parameter, const SampleCall& sample) {
  TensorPattern tensor{.device_type = sample.device,
                       .keys = DispatchKeySet::default_for(sample.device)};
  for (const DTypeInfo& row : dtype_table) {
    const DType dtype = row.dtype;
    if (!parameter.dtypes.has(tensor.dtype)) tensor.dtype = dtype;
  }
  tensor.sizes.assign(std::min(std::max(sample.rank, parameter.least_rank), parameter.most_rank),
                      sample.size);
  tensor.strides = contiguous_strides(tensor.sizes);
  return tensor;
}

Value sample_value(const Parameter& parameter, const SampleCall& sample) {
  using enum ParameterType;
  if (parameter.optional && !sample.gives_optionals) return None{};
  switch (parameter.type) {
    case tensor:
      return sample_tensor(parameter, sample);
    case tensor_list:
      return List(2, sample_tensor(parameter, sample));
    case scalar:
    case integer:
      return Number::of(sample.integer);
    case integer_list:
      return List{Number::of(sample.integer)};
    case boolean:
      return Number::of(true);
    case string:
      return parameter.choices.empty() ? "text" : parameter.choices.front();
    case dtype:
      return DType::f32;
    case device:
      return Device{sample.device, 0};
    case none:
      break;
  }
  return None{};
}

void plan_sample(const OpDefinition& op, const SampleCall& sample) {
  const Declaration& declaration = op.overloads().front();
  Guard given{op.name(), {}, {}};
  for (const Parameter& parameter : declaration.parameters()) {
    given.arguments.push_back({parameter.name, sample_value(parameter, sample)});
  }
  const auto stored = unless_refused([&] {
    const Guard guard = op.bind(given).guard;
    const Target target = Target::parse(sample.device == DeviceType::cuda ? "sm_90" : "aarch64");
    return to_json(make_variants(op, make_plan(declaration, guard), target).back().recipe);
  });
  if (!stored) return;
  promise(unless_refused([&] { return to_json(parse_recipe(*stored)); }) == stored,
          "a recipe can be read back", *stored);
}

}  // namespace

bool declaration(std::string_view input) {
  const auto declarations = unless_refused([&] {
    const std::string source = read_source(MemoryFile(input).path());
    std::vector<Declaration> found = declarations_in("op.cpp", source);
    check_compared_choices("op.cpp", source, found);
    return found;
  });
  if (!declarations || declarations->empty()) return false;
  const std::string& text = declarations->back().text;
  const auto op = unless_refused([&] { return OpDefinition::from_bundle({.declarations = text}); });
  promise(op && op->record().declarations == text, "a declaration survives a bundle", text);
  plan_sample(*op, {2, 2, 1, DeviceType::cpu, true});
  plan_sample(*op, {Product::symbol("N"), 1, 0, DeviceType::cuda, false});
  plan_sample(*op, {0, 0, -1, DeviceType::cpu, false});
  return true;
}

}  // namespace kernary::fuzz
