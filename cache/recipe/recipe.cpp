#include "cache/recipe/recipe.h"

#include <kernary/tensor_meta.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cache/base/limits.h"
#include "cache/base/text.h"
#include "cache/recipe/kernel_abi.h"

namespace kernary {
namespace {

using Json = nlohmann::json;
using Source = Recipe::Operand::Source;

/// Version 1 lacks some fields, whose defaults say what it meant.
constexpr int recipe_version = 2;
constexpr auto operator_names =
    std::to_array<std::string_view>({"+", "*", "ceil_divide", "%", "min", "max", "<", "=="});
constexpr auto source_names =
    std::to_array<std::string_view>({"tensor", "output", "integer", "real", "element", "workspace",
                                     "constant", "weights", "status"});

template <class Enum, std::size_t count>
Enum named(const std::array<std::string_view, count>& names, const Json& json) {
  const auto& name = json.get_ref<const std::string&>();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail("a recipe uses '{}', which this release does not know", name);
  return static_cast<Enum>(found - names.begin());
}

void require_sound(bool holds, std::string_view part) {
  if (!holds) fail("a recipe is malformed: it has a wrong {}", part);
}

/// The library would take a float or too large an integer, and change its value.
std::int64_t integer_from(const Json& json) {
  require_sound(json.is_number_integer() &&
                    (!json.is_number_unsigned() || json.get<std::uint64_t>() <= INT64_MAX),
                "integer");
  return json.get<std::int64_t>();
}

std::int64_t integer_or(std::int64_t absent, const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() ? absent : integer_from(*found);
}

Expr expression_from(const Json& json, std::size_t depth) {
  limits::expression_depth.check(depth);
  if (json.is_string()) {
    require_sound(!json.get_ref<const std::string&>().empty(), "symbol");
    return Expr::symbol(json.get<std::string>());
  }
  if (!json.is_array()) return integer_from(json);
  return Expr::apply(named<Expr::Operator>(operator_names, json.at(0)),
                     expression_from(json.at(1), depth + 1),
                     expression_from(json.at(2), depth + 1));
}

Recipe::MatrixProduct product_from(const Json& json, const Recipe::Launch& launch) {
  using Kind = Recipe::MatrixProduct;
  const DType factors = parse_dtype(json.at(0).get<std::string>());
  const DType result = parse_dtype(json.at(1).get<std::string>());
  require_sound(Kind::takes(factors) && (result == factors || result == DType::f32) &&
                    launch.operands.size() == Kind::operand_count &&
                    launch.integers.size() == Kind::integer_count,
                "product");
  return {factors, result};
}

void check_operands(const Recipe& recipe) {
  for (const Recipe::Launch& launch : recipe.launches) {
    for (const Recipe::Operand& operand : launch.operands) {
      require_sound(operand.source != Source::output ||
                        (operand.index >= 0 && operand.index < std::ssize(recipe.outputs)),
                    "operand");
      require_sound(operand.source != Source::weights || !recipe.weights.empty(), "operand");
      require_sound(operand.first_error >= 0 && operand.first_error <= std::ssize(recipe.errors),
                    "operand");
    }
  }
}

}  // namespace

// nlohmann/json finds these by argument-dependent lookup, so they cannot be in an unnamed
// namespace.
// NOLINTBEGIN(misc-use-anonymous-namespace)

static void to_json(Json& json, const Expr& expr) {
  if (expr.is_number()) {
    json = expr.number();
  } else if (expr.operands().empty()) {
    json = expr.symbol_name();
  } else {
    json = Json::array({operator_names.at(static_cast<std::size_t>(expr.op())), expr.operands()[0],
                        expr.operands()[1]});
  }
}

static void from_json(const Json& json, Expr& expr) { expr = expression_from(json, 0); }

static void to_json(Json& json, const Recipe::Output& output) {
  json = {{"dtype", to_string(output.dtype)}, {"sizes", output.sizes}, {"strides", output.strides}};
  if (!output.argument.empty()) json["argument"] = output.argument;
  if (output.index != 0) json["index"] = output.index;
  if (!output.may_be.empty()) json["may_be"] = output.may_be;
}

static void from_json(const Json& json, Recipe::Output& output) {
  output.dtype = parse_dtype(json.at("dtype").get<std::string>());
  json.at("sizes").get_to(output.sizes);
  json.at("strides").get_to(output.strides);
  require_sound(output.sizes.size() <= max_rank && output.sizes.size() == output.strides.size(),
                "rank");
  output.argument = json.value("argument", "");
  output.index = integer_or(0, json, "index");
  output.may_be = json.value("may_be", "");
}

static void to_json(Json& json, const Recipe::Check& check) {
  json = {{"condition", check.condition}, {"message", check.message}};
}

static void from_json(const Json& json, Recipe::Check& check) {
  json.at("condition").get_to(check.condition);
  json.at("message").get_to(check.message);
}

static void to_json(Json& json, const Recipe::Operand& operand) {
  const Recipe::Operand plain;
  json = {{"source", source_names.at(static_cast<std::size_t>(operand.source))}};
  if (!operand.argument.empty()) json["argument"] = operand.argument;
  if (operand.index != plain.index) json["index"] = operand.index;
  if (operand.min != plain.min) json["min"] = operand.min;
  if (operand.max != plain.max) json["max"] = operand.max;
  if (operand.word != plain.word) json["word"] = operand.word;
  if (operand.offset != plain.offset) json["offset"] = operand.offset;
  if (operand.limit != plain.limit) json["limit"] = operand.limit;
  if (operand.first_error != plain.first_error) json["first_error"] = operand.first_error;
}

static void from_json(const Json& json, Recipe::Operand& operand) {
  const Recipe::Operand plain;
  operand = {named<Source>(source_names, json.at("source")),
             json.value("argument", ""),
             integer_or(plain.index, json, "index"),
             integer_or(plain.min, json, "min"),
             integer_or(plain.max, json, "max"),
             integer_or(plain.word, json, "word"),
             json.value("offset", plain.offset),
             json.value("limit", plain.limit),
             integer_or(plain.first_error, json, "first_error")};
}

static void to_json(Json& json, const Recipe::Launch& launch) {
  json = {
      {"function", launch.function}, {"operands", launch.operands}, {"integers", launch.integers}};
  if (launch.condition != 1) json["condition"] = launch.condition;
  if (launch.artifact != 0) json["artifact"] = launch.artifact;
  if (!launch.parameter_bytes.empty()) json["parameter_bytes"] = launch.parameter_bytes;
  if (!launch.unaligned_function.empty()) json["unaligned_function"] = launch.unaligned_function;
  if (launch.product)
    json["product"] = {to_string(launch.product->factors), to_string(launch.product->result)};
  if (launch.if_product) json["if_product"] = *launch.if_product;
  if (const auto* range = std::get_if<Recipe::Range>(&launch.geometry)) {
    json["units"] = range->units;
    json["grain"] = range->grain;
  } else {
    const auto& grid = std::get<Recipe::Grid>(launch.geometry);
    json["blocks"] = grid.blocks;
    json["threads"] = grid.threads;
    json["shared_bytes"] = grid.shared_bytes;
  }
}

static void from_json(const Json& json, Recipe::Launch& launch) {
  json.at("function").get_to(launch.function);
  json.at("operands").get_to(launch.operands);
  json.at("integers").get_to(launch.integers);
  launch.condition = json.value("condition", Expr(1));
  launch.unaligned_function = json.value("unaligned_function", "");
  launch.artifact = integer_or(0, json, "artifact");
  for (const Json& bytes : json.value("parameter_bytes", Json::array())) {
    require_sound(bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8, "parameter size");
    launch.parameter_bytes.push_back(bytes.get<std::uint8_t>());
  }
  require_sound(
      launch.parameter_bytes.empty() ||
          launch.parameter_bytes.size() == launch.operands.size() + launch.integers.size(),
      "number of parameters");
  if (json.contains("if_product")) launch.if_product = json.at("if_product").get<bool>();
  if (json.contains("product")) launch.product = product_from(json.at("product"), launch);
  if (json.contains("units")) {
    launch.geometry = Recipe::Range{json.at("units").get<Expr>(), json.at("grain").get<Expr>()};
  } else {
    Recipe::Grid grid;
    json.at("blocks").get_to(grid.blocks);
    json.at("threads").get_to(grid.threads);
    json.at("shared_bytes").get_to(grid.shared_bytes);
    launch.geometry = grid;
  }
}

// NOLINTEND(misc-use-anonymous-namespace)

void change_expressions(Recipe& recipe, const std::function<void(Expr&)>& change) {
  for (Recipe::Check& check : recipe.checks) change(check.condition);
  for (Recipe::Output& output : recipe.outputs) {
    std::ranges::for_each(output.sizes, change);
    std::ranges::for_each(output.strides, change);
  }
  change(recipe.workspace_bytes);
  for (Recipe::Launch& launch : recipe.launches) {
    change(launch.condition);
    for (Recipe::Operand& operand : launch.operands) change(operand.offset);
    std::ranges::for_each(launch.integers, change);
    if (auto* range = std::get_if<Recipe::Range>(&launch.geometry)) {
      change(range->units);
      change(range->grain);
    } else {
      auto& grid = std::get<Recipe::Grid>(launch.geometry);
      std::ranges::for_each(grid.blocks, change);
      std::ranges::for_each(grid.threads, change);
      change(grid.shared_bytes);
    }
  }
}

std::string to_json(const Recipe& recipe) {
  Json json = {{"version", recipe_version},
               {"abi", KERNARY_KERNEL_ABI_VERSION},
               {"outputs", recipe.outputs},
               {"launches", recipe.launches},
               {"in_place", recipe.in_place}};
  if (recipe.workspace_bytes != 0) json["workspace_bytes"] = recipe.workspace_bytes;
  if (!recipe.weights.empty()) json["weights"] = recipe.weights;
  if (!recipe.checks.empty()) json["checks"] = recipe.checks;
  if (!recipe.errors.empty()) json["errors"] = recipe.errors;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Recipe parse_recipe(std::string_view json) {
  try {
    const Json root = Json::parse(json);
    if (integer_from(root.at("version")) > recipe_version ||
        integer_from(root.at("abi")) > KERNARY_KERNEL_ABI_VERSION) {
      fail("a recipe is from a newer release of Kernary");
    }
    Recipe recipe;
    root.at("outputs").get_to(recipe.outputs);
    root.at("launches").get_to(recipe.launches);
    root.at("in_place").get_to(recipe.in_place);
    recipe.workspace_bytes = root.value("workspace_bytes", Expr(0));
    recipe.weights = root.value("weights", "");
    recipe.checks = root.value("checks", std::vector<Recipe::Check>());
    recipe.errors = root.value("errors", std::vector<std::string>());
    check_operands(recipe);
    return recipe;
  } catch (const Json::exception& error) {
    fail("a recipe is malformed: {}", error.what());
  }
}

}  // namespace kernary
