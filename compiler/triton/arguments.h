#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <variant>

#include "compiler/plan/general.h"
#include "compiler/triton/compiler.h"

namespace kernary {

/// An address or a number that a launch reads from each call.
struct TritonOperand {
  Recipe::Operand source;
  DType dtype;  ///< Of the number, or of what the address points at.
  bool is_address;
};

/// A size, a stride or another integer; one of those operands; or any other constant, as the worker
/// reads it.
using TritonArgument = std::variant<Expr, TritonOperand, nlohmann::json>;

/// Reads the arguments in `triton(kernel(...))`, by the names of the parameters or options that
/// they are for. Each integer that has a new name is added to `call.numbers`, where a grid can find
/// it.
std::map<std::string, TritonArgument> read_triton_arguments(const Declaration& declaration,
                                                            const Step& step,
                                                            const TritonKernel& kernel,
                                                            ShapedCall& call);

/// Such as "fp16". Throws if Triton has no such type.
std::string triton_type(DType dtype);

}  // namespace kernary
