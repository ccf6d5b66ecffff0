#pragma once

#include "compiler/codegen/emit.h"
#include "compiler/plan/general.h"

namespace kernary {

/// Its source is a list of the kernels to compile, as JSON. The schedule has a constant for each
/// autotuned kernel that is not to take its first configuration.
Lowering lower_triton(const Declaration& declaration, const ShapedCall& call,
                      const Schedule& schedule);

/// The numbers of each autotuned kernel's configurations, by its name.
std::map<std::string, std::vector<std::int64_t>> triton_configurations(
    const Declaration& declaration);

}  // namespace kernary
