#include "compiler/plan/general.h"

#include <algorithm>

#include "cache/base/text.h"
#include "compiler/codegen/cpp_text.h"
#include "compiler/codegen/cuda/product.h"
#include "compiler/codegen/emitter.h"
#include "compiler/codegen/launch_writer.h"
#include "compiler/schedule/schedule.h"

namespace kernary {
namespace {

using Source = Recipe::Operand::Source;

using View = ShapedCall::View;

bool mentions(std::string_view text, std::string_view name) {
  for (std::size_t at = text.find(name); at != std::string_view::npos;
       at = text.find(name, at + 1)) {
    const std::size_t end = at + name.size();
    if ((at == 0 || !is_word_part(text[at - 1])) &&
        (end == text.size() || !is_word_part(text[end]))) {
      return true;
    }
  }
  return false;
}

/// The kernel of one step: a variable for each name that its call mentions, and then that call.
class StepLowering {
 public:
  StepLowering(const Declaration& declaration, const ShapedCall& call, const Step& step)
      : declaration_(declaration), call_(call), step_(step), writer_(call.device, "own_") {}

  void add_to(Lowering& lowering, std::size_t number) && {
    declare_names();
    const std::string run = step_.grid.empty() ? run_over_points() : run_in_grid();
    writer_.launch.condition = is_less(is_equal(call_.evaluate(step_.when), 0), 1);
    const bool is_cuda = call_.device == DeviceType::cuda;
    // Copied under other names, which leaves the plain ones to the author.
    std::string statements = fmt::format(
        "  const auto* own_operands = operands;\n  const i64* own_integers = integers;\n{}"
        "  {{\n    using namespace kernel;\n{}{}  }}\n",
        is_cuda ? "" : "  const i64 own_begin = begin, own_end = end;\n", names_, run);
    statements += writer_.report(declaration_);
    lowering.source += writer_.kernel(fmt::format("kernary_{}_{}", declaration_.name, number),
                                      statements, bounds_);
    lowering.launches.push_back(std::move(writer_.launch));
  }

 private:
  [[nodiscard]] bool is_constant(const std::string& name) const {
    return std::ranges::count(declaration_.constants, name) != 0;
  }

  void declare(std::string_view specifier, const std::string& name,
               const std::function<std::string()>& value) {
    if (!mentions(step_.call, name)) return;
    const std::string text = value();
    names_ += fmt::format("    {} {} = {};\n", specifier, name, text);
  }

  void declare_names() {
    for (const auto& type : call_.types) {
      declare("using", type.first,
              [&] { return fmt::format("detail::Plain<{}>", to_string(type.second)); });
    }
    for (const auto& named : call_.sizes) {
      const std::string& name = named.first;
      if (call_.others.contains(name)) continue;
      const Expr& size = call_.numbers.at(name);
      declare(is_constant(name) ? "constexpr i64" : "const i64", name, [&] {
        return is_constant(name) ? std::to_string(size.number()) : writer_.integer(size);
      });
      declare("const auto", name + "_sizes", [&] {
        return fmt::format("IntList({}, {})", writer_.integers(named.second), named.second.size());
      });
    }
    for (const auto& tunable : declaration_.tunables) {
      declare("constexpr i64", tunable.first,
              [&] { return std::to_string(call_.numbers.at(tunable.first).number()); });
    }
    for (const auto& [name, value] : call_.others)
      declare_other(*declaration_.parameter(name), value);
    for (const ShapedCall::Argument& argument : call_.tensors) {
      declare("const auto", argument.shape->name, [&] { return tensors_of(argument); });
    }
  }

  void declare_other(const Parameter& parameter, const Value& value) {
    using enum ParameterType;
    if (parameter.type == none || parameter.type == dtype || parameter.type == device) return;
    if (parameter.type != scalar) {
      return declare("constexpr auto", parameter.name, [&] {
        return cpp_text::constant({parameter.type, value}, parameter.optional, parameter.name,
                                  names_);
      });
    }
    declare("const auto", parameter.name, [&]() -> std::string {
      const auto* number = value.as<Number>();
      if (number == nullptr) return "Optional<f64>()";
      // A `float` is a double even if an integer is given for it.
      const bool is_real =
          number->kind == Kind::floating ||
          (parameter.dtypes.has(DType::f64) && !parameter.dtypes.has(DType::boolean));
      const std::string text =
          "detail::" + writer_.number({{is_real ? Source::real : Source::integer, parameter.name},
                                       is_real ? DType::f64 : number->dtype()});
      return parameter.optional ? fmt::format("detail::optional(true, {})", text) : text;
    });
  }

  std::string tensors_of(const ShapedCall::Argument& argument) {
    const Parameter* parameter = declaration_.parameter(argument.shape->name);
    const bool is_input = parameter != nullptr && parameter->name != out_name;
    if (is_input && parameter->type == ParameterType::tensor_list) {
      std::string visits;
      for (std::size_t i = 0; i < argument.views.size(); ++i) {
        visits +=
            fmt::format("      own_visit({}, {});\n", view_of(argument, argument.views[i]), i);
      }
      return fmt::format("[&](auto own_visit) {{\n{}    }}", visits);
    }
    const View& view = argument.views.front();
    std::string text = view_of(argument, view);
    if (!is_input || !parameter->optional || argument.shape->is_pointer) return text;
    return fmt::format("detail::optional({}, {})", !view.is_absent, text);
  }

  std::string address_of(const View& view) {
    if (view.is_absent) return "nullptr";
    if (writer_.is_passed_by_value(view.tensor)) {
      const std::string name = fmt::format("own_words{}", writer_.launch.operands.size());
      names_ += fmt::format("    alignas(16) i64 {}[2] = {{{}}};\n", name,
                            writer_.element_words(view.tensor));
      return name;
    }
    std::string address = writer_.operand(view.tensor.source) + ".pointer";
    if (view.tensor.source.source != Recipe::Operand::Source::workspace) return address;
    return fmt::format("static_cast<char*>({}) + {}", address, writer_.integer(view.offset_bytes));
  }

  std::string view_of(const ShapedCall::Argument& argument, const View& view) {
    const std::string address = address_of(view);
    if (argument.shape->is_pointer) {
      return fmt::format("static_cast<{}detail::Plain<{}>*>(static_cast<void*>({}))",
                         argument.is_written ? "" : "const ", to_string(view.tensor.stored),
                         address);
    }
    const bool may_change =
        argument.shape->name == declaration_.in_place || writer_.is_passed_by_value(view.tensor);
    std::string text =
        fmt::format("detail::view<{}, Access::{}>({}", cpp_text::element(view.tensor),
                    argument.is_written ? "write"
                    : may_change        ? "read"
                                        : "read_unchanging",
                    address);
    for (std::size_t axis = 0; axis < view.axes.size(); ++axis) {
      text += ", " + axis_of(coalesced(view.axes[axis]),
                             is_constant(argument.shape->axes[axis].size.symbol_name()),
                             axis + 1 == view.axes.size());
    }
    return text + ")";
  }

  std::string axis_of(std::span<const View::Dimension> runs, bool has_constant_size, bool is_last) {
    // An axis of size 1 gets the code that a longer, contiguous one would.
    if (runs.empty() && !is_last) {
      const std::string size = has_constant_size ? "1" : writer_.integer(1);
      return fmt::format("Strided{{{}, {}}}", size, writer_.integer(0));
    }
    const View::Dimension inner = runs.empty() ? View::Dimension{1, 1} : runs.front();
    const std::string size =
        has_constant_size ? to_string(inner.size) : writer_.integer(Expr(inner.size));
    std::string text = inner.stride == 1   ? fmt::format("Dense{{{}}}", size)
                       : inner.stride == 0 ? fmt::format("Repeated{{{}}}", size)
                                           : fmt::format("Strided{{{}, {}}}", size,
                                                         writer_.integer(Expr(inner.stride)));
    if (runs.size() < 2) return text;
    return fmt::format("detail::nested({}, {})", text,
                       axis_of(runs.subspan(1), has_constant_size, false));
  }

  std::string run_in_grid() {
    Recipe::Grid grid{{1, 1, 1}, {1, 1, 1}, call_.evaluate(step_.shared_bytes)};
    const auto evaluate = [&](const Expr& size) { return call_.evaluate(size); };
    std::ranges::transform(step_.grid, grid.blocks.begin(), evaluate);
    std::ranges::transform(step_.block, grid.threads.begin(), evaluate);
    Expr threads = 1;
    for (const Expr& size : step_.block) threads = threads * size;
    // The call's own sizes stay out of the source, so that other calls can share it.
    threads = threads.substituted([&](const std::string& name) {
      return declaration_.tunables.contains(name) ? call_.numbers.at(name) : Expr::symbol(name);
    });
    bounds_ = std::to_string(
        threads.is_number() ? std::clamp<std::int64_t>(threads.number(), 1, 1024) : 1024);
    writer_.launch.geometry = std::move(grid);
    if (step_.least_blocks > 0) bounds_ += fmt::format(", {}", step_.least_blocks);
    return cpp_text::at_declaration(
        fmt::format("kernel::{};  // Tensors are views unless in pointers(...), and read-only "
                    "unless marked with !",
                    step_.call));
  }

  /// How many steps of the last index one point copies.
  [[nodiscard]] std::int64_t copied_at_once() const {
    if (!step_.copies || call_.device != DeviceType::cuda || step_.over.empty()) return 1;
    std::int64_t bytes = 16;
    for (const ShapedCall::Argument& tensor : call_.tensors) {
      const auto& axes = tensor.shape->axes;
      if (axes.empty() || axes.back().size != step_.over.back().second) continue;
      const View& view = tensor.views.front();
      const std::vector<View::Dimension> runs = coalesced(view.axes.back());
      if (runs.size() != 1 || runs.front().stride != 1 || view.tensor.negative ||
          view.tensor.conjugate)
        return 1;
      bytes = static_cast<std::int64_t>(size_of(view.tensor.stored));
    }
    return 16 / bytes;
  }

  std::string run_over_points() {
    std::vector<Expr> extents;  // Innermost first.
    std::string indices;
    Expr points = 1;
    const std::int64_t lanes = copied_at_once();
    for (auto index = step_.over.rbegin(); index != step_.over.rend(); ++index) {
      const Expr extent = max(call_.evaluate(index->second), 0);
      if (lanes > 1 && extents.empty()) {
        indices += fmt::format("      const detail::Lanes {}(own_at[0] * {}, {});\n", index->first,
                               lanes, writer_.integer(extent));
        points = extents.emplace_back(ceil_divide(extent, lanes));
        continue;
      }
      // An innermost loop of one step would not be vectorised.
      const bool is_dropped = extent == 1 && extents.empty() && index + 1 != step_.over.rend();
      indices += fmt::format("      const i64 {} = {};\n", index->first,
                             is_dropped ? "0" : fmt::format("own_at[{}]", extents.size()));
      if (!is_dropped) extents.push_back(extent);
      points = points * extent;
    }
    if (extents.empty()) extents = {1};
    std::string counts = std::to_string(extents.size());
    std::string shape;
    if (call_.device == DeviceType::cuda) {
      // A costly point needs the registers more than it needs others to hide its loads.
      const Expr cost = call_.evaluate(step_.cost);
      const bool is_costly = !cost.is_number() || cost.number() > 4 || lanes > 1;
      const std::int64_t points_per_thread = is_costly ? 1 : 4;
      if (is_costly) bounds_ = "block_threads, 2";
      writer_.launch.geometry = Recipe::Grid{
          {ceil_divide(points, block_threads * points_per_thread), 1, 1}, {block_threads, 1, 1}, 0};
      counts += fmt::format(", {}", points_per_thread);
      shape = writer_.integer(points);
      shape += ", " + writer_.divisors(std::span(extents).first(extents.size() - 1));
    } else {
      writer_.launch.geometry = Recipe::Range{
          points, step_.is_serial
                      ? points + 1
                      : ceil_divide(elements_per_thread, max(call_.evaluate(step_.cost), 1))};
      shape = writer_.integers(extents) + ", own_begin, own_end";
    }
    return fmt::format(
        "    detail::each_point<{}>({}, [&](const i64* own_at) {{\n{}{}    }});\n", counts, shape,
        indices,
        cpp_text::at_declaration(fmt::format("kernel::{};  // Tensors are views unless in "
                                             "pointers(...), and read-only unless marked with !",
                                             step_.call)));
  }

  const Declaration& declaration_;
  const ShapedCall& call_;
  const Step& step_;
  LaunchWriter writer_;
  std::string names_;
  /// Else ptxas would spill, to fit more blocks than loads in flight call for.
  std::string bounds_ = "block_threads, 4";
};

}  // namespace

Lowering lower_general(const Declaration& declaration, ShapedCall call, const Schedule& schedule) {
  for (const auto& [name, value] : schedule.constants) call.numbers[name] = value;
  Lowering lowering;
  bool has_product = false;
  std::vector<std::string_view> functions;
  for (std::size_t i = 0; i < declaration.steps.size(); ++i) {
    const Step& step = declaration.steps[i];
    if (step.only_on.value_or(call.device) != call.device || call.evaluate(step.when) == 0)
      continue;
    if (step.cublas) {
      std::optional<Recipe::Launch> product = lower_product(*step.cublas, call);
      if (!product) continue;
      has_product = true;
      const bool is_finished = product->operands.back().source == Source::output;
      lowering.launches.push_back(std::move(*product));
      functions.emplace_back("cuBLAS if it is installed");
      if (is_finished) continue;
    }
    StepLowering(declaration, call, step).add_to(lowering, i);
    if (has_product) lowering.launches.back().if_product = step.cublas.has_value();
    functions.push_back(std::string_view(step.call).substr(0, step.call.find('(')));
  }
  lowering.workspace_bytes = call.workspace_bytes;
  lowering.summary =
      fmt::format("{}{}; runs {}", declaration.name,
                  join(call.types, "",
                       [](const auto& type) {
                         return fmt::format(", {} = {}", type.first, to_string(type.second));
                       }),
                  fmt::join(functions, ", "));
  return lowering;
}

}  // namespace kernary
