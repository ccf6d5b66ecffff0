#pragma once

#include <string_view>

/// Each target gives any bytes to a parser, and returns whether they were accepted. A refusal must
/// be an `Error`: whatever else is thrown is a finding.
namespace kernary::fuzz {

/// A guard, which must print as text that gives the same guard, before and after it is bound.
bool notation(std::string_view input);
/// A kernel file. Its declarations must survive a bundle, and are planned for a few calls.
bool declaration(std::string_view input);
/// A kernel file whose graph `g` is planned for two matrices, with sizes and with symbols.
bool graph(std::string_view input);
/// Its tensor `w` is read.
bool safetensors(std::string_view input);
bool manifest(std::string_view input);
/// The choices of `kernary tune`, which must be written as text that gives the same ones.
bool tuning(std::string_view input);
/// Each element is read.
bool npy(std::string_view input);
/// It is mapped, and never run.
bool image(std::string_view input);
/// A built-in's guard on one line, then a recipe. It is worked out for a call, and never launched.
bool entry(std::string_view input);
/// A CUDA image that lists its modules.
bool module_list(std::string_view input);
/// A Triton kernel file: its imports, its declarations and the arguments of its launches.
bool python_file(std::string_view input);

}  // namespace kernary::fuzz
