// Triton compiles a kernel for what it sees of each call: addresses and integers that are multiples
// of 16, and integers that are 1. What the guard settles is built in here in the same way. The rest
// is tested on each launch, with a kernel behind it that assumes nothing.

#include "compiler/triton/lowering.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "cache/base/text.h"
#include "compiler/triton/arguments.h"

namespace kernary {
namespace {

bool is_multiple_of_16(const Expr& size) {
  if (size.is_number()) return size.number() % 16 == 0;
  return !size.operands().empty() && size.op() == Expr::Operator::multiply &&
         std::ranges::any_of(size.operands(), is_multiple_of_16);
}

/// From "i64" or "fp32".
std::uint8_t bytes_of_type(std::string_view type) {
  const auto bits =
      parse_integer(type.substr(std::min(type.find_first_of("123456789"), type.size())));
  return static_cast<std::uint8_t>(std::max<std::int64_t>(bits.value_or(64) / 8, 1));
}

TritonCompiler& compiler_of(const Declaration& declaration) {
  if (!declaration.triton)
    fail<CompileError>("a bundle declares it, but its kernel file is not loaded");
  return *declaration.triton;
}

class TritonStep {
 public:
  TritonStep(const Declaration& declaration, const Step& step, ShapedCall call,
             const Schedule& schedule)
      : step_(step),
        call_(std::move(call)),
        kernel_(compiler_of(declaration).kernel(step.function())) {
    const auto chosen = schedule.constants.find(step.function());
    const std::int64_t config = chosen != schedule.constants.end() ? chosen->second : 0;
    TritonKernel::Values configured;
    if (!kernel_.configs.empty()) configured = kernel_.configs.at(config);
    wanted_ = {{"kernel", step.function()},
               {"config", config},
               {"types", nlohmann::json::object()},
               {"constants", nlohmann::json::object()}};
    add_numbers(configured);
    std::map<std::string, TritonArgument> arguments =
        read_triton_arguments(declaration, step, kernel_, call_);
    add_numbers(kernel_.defaults);
    for (const TritonKernel::Parameter& parameter : kernel_.parameters) {
      if (auto given = arguments.extract(parameter.name)) {
        if (configured.contains(parameter.name))
          fail("@triton.autotune sets {}, so leave it out of the call", parameter.name);
        add_argument(parameter, given.mapped());
      } else if (std::ranges::count(kernel_.heuristics, parameter.name) != 0) {
        fail("@triton.heuristics needs Python at each launch, so give {} in the call",
             parameter.name);
      } else if (!configured.contains(parameter.name) &&
                 !kernel_.defaults.contains(parameter.name)) {
        fail("no argument is given for {}", parameter.name);
      }
    }
    for (const auto& [option, value] : arguments) add_constant(option, value);
  }

  void add_to(Lowering& lowering, nlohmann::json& kernels, const std::string& name) && {
    const auto add_kernel = [&](std::string_view suffix, const std::vector<std::string>& by_16) {
      nlohmann::json& added = kernels.emplace_back(wanted_);
      added["by_16"] = by_16;
      added["bytes"] = launch_.parameter_bytes;
      return (added["function"] = fmt::format("{}{}", name, suffix)).get<std::string>();
    };
    Recipe::Grid grid{{1, 1, 1}, {1, 1, 1}, 0};
    std::ranges::transform(step_.grid, grid.blocks.begin(),
                           [&](const Expr& size) { return evaluate(size); });
    launch_.geometry = std::move(grid);
    launch_.unaligned_function = add_kernel("", known_multiples_);
    const Expr runs = is_less(is_equal(call_.evaluate(step_.when), 0), 1);

    std::vector<std::string> multiples = known_multiples_;
    multiples.insert(multiples.end(), addresses_.begin(), addresses_.end());
    launch_.function = add_kernel("_aligned", multiples);
    const Expr remainders = sum_of(remainders_);
    launch_.condition = remainders_.empty() ? runs : runs * is_less(0, remainders);
    lowering.launches.push_back(launch_);
    if (remainders_.empty()) return;

    multiples.insert(multiples.end(), symbolic_.begin(), symbolic_.end());
    launch_.function = add_kernel("_aligned_by_16", multiples);
    launch_.condition = runs * is_equal(remainders, 0);
    lowering.launches.push_back(std::move(launch_));
  }

 private:
  void add_numbers(const TritonKernel::Values& values) {
    for (const auto& [name, value] : values) {
      if (value) call_.numbers.try_emplace(name, *value);
    }
  }

  [[nodiscard]] Expr evaluate(const Expr& size) const {
    return size.substituted([&](const std::string& name) {
      if (!call_.numbers.contains(name))
        fail("the grid names {}, which is no size, and no integer that the kernel is given", name);
      return call_.numbers.at(name);
    });
  }

  void add_constant(const std::string& name, const TritonArgument& value) {
    const auto* size = std::get_if<Expr>(&value);
    if (std::holds_alternative<TritonOperand>(value))
      fail("{} is a constexpr, so it needs a value that is known when compiling, such as an int",
           name);
    if (size != nullptr && !size->is_number())
      fail("{} is a constexpr, so a guard must give the sizes that it depends on as numbers", name);
    wanted_["constants"][name] =
        size != nullptr ? nlohmann::json(size->number()) : std::get<nlohmann::json>(value);
  }

  void add_parameter(const std::string& name, const std::string& type, Recipe::Operand source) {
    wanted_["types"][name] = type;
    launch_.parameter_bytes.push_back(type.starts_with('*') ? 8 : bytes_of_type(type));
    launch_.operands.push_back(std::move(source));
  }

  void add_argument(const TritonKernel::Parameter& parameter, const TritonArgument& value) {
    const auto* constant = std::get_if<nlohmann::json>(&value);
    if (parameter.is_constexpr) return add_constant(parameter.name, value);
    if (const auto* size = std::get_if<Expr>(&value)) return add_integer(parameter, *size);
    if (const auto* operand = std::get_if<TritonOperand>(&value))
      return add_operand(parameter, *operand);
    if (constant->is_boolean()) {
      return add_parameter(
          parameter.name, "u1",
          {.source = Recipe::Operand::Source::constant, .index = constant->get<bool>()});
    }
    if (!constant->is_number_float()) return add_constant(parameter.name, value);
    const auto real = constant->get<double>();
    const bool is_wide = parameter.type == "fp64";
    add_parameter(parameter.name, is_wide ? "fp64" : "fp32",
                  {.source = Recipe::Operand::Source::constant,
                   .index = is_wide ? std::bit_cast<std::int64_t>(real)
                                    : std::bit_cast<std::int32_t>(static_cast<float>(real))});
  }

  void add_operand(const TritonKernel::Parameter& parameter, TritonOperand operand) {
    if (operand.is_address) {
      if (parameter.specializes && parameter.specializes_on_alignment)
        addresses_.push_back(parameter.name);
      return add_parameter(parameter.name, "*" + triton_type(operand.dtype),
                           std::move(operand.source));
    }
    const std::string type = parameter.type.empty() ? triton_type(operand.dtype) : parameter.type;
    if (type == "fp32" || type == "fp64") {
      operand.source.source = Recipe::Operand::Source::real;
    } else if (operand.dtype == DType::f32 || type.front() == 'f' || type.front() == 'b') {
      fail("{} is declared as {}, which Kernary cannot give it", parameter.name, type);
    } else {
      const int bits = type == "u1" ? 1 : (8 * bytes_of_type(type)) - (type.front() == 'i' ? 1 : 0);
      operand.source.max = bits >= 63 ? INT64_MAX : (std::int64_t{1} << bits) - 1;
      operand.source.min = type.front() == 'u' ? 0 : -operand.source.max - 1;
    }
    add_parameter(parameter.name, type, std::move(operand.source));
  }

  void add_integer(const TritonKernel::Parameter& parameter, const Expr& value) {
    if (parameter.type.starts_with("fp") || parameter.type.starts_with("bf"))
      fail("{} is declared as {}, but is given an integer", parameter.name, parameter.type);
    if (value == 1 && parameter.specializes && parameter.type.empty())
      return add_constant(parameter.name, value);
    const bool is_wide = value.is_number() && !std::in_range<std::int32_t>(value.number());
    const std::string usual = is_wide ? "i64" : "i32";
    add_parameter(parameter.name, parameter.type.empty() ? usual : parameter.type,
                  {.source = Recipe::Operand::Source::constant, .offset = value});
    if (!parameter.specializes || !parameter.specializes_on_alignment) return;
    if (is_multiple_of_16(value)) {
      known_multiples_.push_back(parameter.name);
    } else if (!value.is_number()) {
      symbolic_.push_back(parameter.name);
      remainders_.push_back(
          is_less(is_equal(Expr::apply(Expr::Operator::modulo, value, 16), 0), 1));
    }
  }

  const Step& step_;
  ShapedCall call_;
  const TritonKernel& kernel_;
  nlohmann::json wanted_;
  Recipe::Launch launch_;
  // The names of parameters.
  std::vector<std::string> addresses_;
  std::vector<std::string> known_multiples_;
  std::vector<std::string> symbolic_;
  std::vector<Expr> remainders_;  ///< For each of `symbolic_`: 1 unless it is a multiple of 16.
};

}  // namespace

Lowering lower_triton(const Declaration& declaration, const ShapedCall& call,
                      const Schedule& schedule) {
  ShapedCall tuned = call;
  for (const auto& [name, values] : declaration.tunables)
    tuned.numbers[name] = schedule.constants.at(name);
  Lowering lowering{.workspace_bytes = call.workspace_bytes};
  nlohmann::json kernels = nlohmann::json::array();
  for (std::size_t i = 0; i < declaration.steps.size(); ++i) {
    const Step& step = declaration.steps[i];
    if (tuned.evaluate(step.when) == 0) continue;
    try {
      TritonStep(declaration, step, tuned, schedule)
          .add_to(lowering, kernels, fmt::format("kernary_{}_{}", declaration.name, i));
    } catch (const CompileError& error) {
      fail<CompileError>("{}: {}", declaration.name, error.what());
    } catch (const Error& error) {
      fail_within(fmt::format("{}: triton({})", declaration.name, step.call), error);
    }
  }
  lowering.source = kernels.dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
  lowering.summary =
      fmt::format("{}; runs Triton's {}", declaration.name,
                  join(declaration.steps, ", ", [](const Step& step) { return step.function(); }));
  return lowering;
}

std::map<std::string, std::vector<std::int64_t>> triton_configurations(
    const Declaration& declaration) {
  std::map<std::string, std::vector<std::int64_t>> all;
  for (const Step& step : declaration.steps) {
    if (!step.is_triton) continue;
    std::vector<std::int64_t> numbers(
        compiler_of(declaration).kernel(step.function()).configs.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    if (numbers.size() > 1) all[step.function()] = std::move(numbers);
  }
  return all;
}

}  // namespace kernary
