#pragma once

#include <string>

#include "compiler/workers/llvm/machine.h"

namespace kernary::worker {

/// The instructions of an image, one a line after its address.
std::string disassemble(const std::string& image, const Machine& machine);

}  // namespace kernary::worker
