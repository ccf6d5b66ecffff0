#include "compiler/frontend/python_file.h"

#include "compiler/frontend/op_definition.h"
#include "compiler/triton/arguments.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/targets.h"

namespace kernary::fuzz {
namespace {

/// The arguments of each launch, for a call whose inputs are all 4 by 4.
void read_launches(const Declaration& declaration) {
  const OpDefinition op = OpDefinition::from_bundle({.declarations = declaration.text});
  TensorPattern matrix{.dtype = DType::f32,
                       .device_type = DeviceType::cuda,
                       .keys = DispatchKeySet::default_for(DeviceType::cuda)};
  matrix.sizes = {4, 4};
  matrix.strides = contiguous_strides(matrix.sizes);
  Guard given{op.name(), {}, {}};
  for (const Parameter& parameter : declaration.parameters()) {
    if (parameter.type == ParameterType::tensor)
      given.arguments.push_back({parameter.name, matrix});
  }
  const Plan plan = make_plan(declaration, op.bind(given).guard);
  const auto* shaped = std::get_if<std::shared_ptr<const ShapedCall>>(&plan.loops);
  if (shaped == nullptr) return;
  TritonKernel kernel;
  for (const char* name : {"a", "b", "c", "d", "e", "f"})
    kernel.parameters.push_back({.name = name});
  for (const Step& step : declaration.steps) {
    ShapedCall call = **shaped;
    if (step.is_triton) read_triton_arguments(declaration, step, kernel, call);
  }
}

}  // namespace

bool python_file(std::string_view input) {
  const auto accepted = unless_refused([&] {
    const std::string source = read_source(MemoryFile(input).path());
    // In a folder that does not exist, imports are read and none is found.
    const auto files = read_python_files("/nonexistent/op.py", source);
    const std::vector<Declaration> declarations = declarations_in(files.front().real_path, source);
    for (const Declaration& declaration : declarations) read_launches(declaration);
    return !declarations.empty();
  });
  return accepted.value_or(false);
}

}  // namespace kernary::fuzz
