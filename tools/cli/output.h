#pragma once

#include <kernary/difference.h>
#include <kernary/tensor_meta.h>

#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <string_view>

namespace kernary::cli {

using Json = nlohmann::ordered_json;

/// Writes a line to standard output.
void say(std::string_view line);
void say_json(const Json& json);

Json json_of(std::span<const Difference> differences);
Json json_of(std::span<const TensorMeta> tensors);

/// "1 entry", "2 entries".
std::string counted(std::size_t count, std::string_view one, std::string_view many);

}  // namespace kernary::cli
