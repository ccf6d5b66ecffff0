#include "compiler/codegen/launch_writer.h"

#include <algorithm>
#include <utility>

#include "cache/base/text.h"
#include "compiler/codegen/cpp_text.h"

namespace kernary {

namespace {

using Source = Recipe::Operand::Source;

}  // namespace

std::string LaunchWriter::integer(Expr value) {
  launch.integers.push_back(std::move(value));
  return fmt::format("{}integers[{}]", prefix_, launch.integers.size() - 1);
}

std::string LaunchWriter::integers(std::span<const Expr> values) {
  launch.integers.insert(launch.integers.end(), values.begin(), values.end());
  return fmt::format("{}integers + {}", prefix_, launch.integers.size() - values.size());
}

std::string LaunchWriter::integers(std::span<const Product> values) {
  return integers(std::vector<Expr>(values.begin(), values.end()));
}

std::string LaunchWriter::divisors(std::span<const Expr> counts) {
  std::vector<Expr> pairs;
  for (const Expr& count : counts) {
    pairs.push_back(count);
    pairs.push_back(ceil_divide(std::int64_t{1} << 62, max(count, 1)));
  }
  return integers(pairs);
}

std::string LaunchWriter::operand(Recipe::Operand source) {
  launch.operands.push_back(std::move(source));
  return fmt::format("{}operands[{}]", prefix_, launch.operands.size() - 1);
}

std::string LaunchWriter::element_words(const LoopNest::Tensor& tensor) {
  Recipe::Operand source = tensor.source;
  source.source = Source::element;
  const std::string first = operand(source) + ".integer";
  source.word = 1;
  return size_of(tensor.stored) > 8 ? fmt::format("{}, {}.integer", first, operand(source)) : first;
}

std::string LaunchWriter::number(const LoopNest::RunTimeNumber& number) {
  if (number.exact) {
    const std::string given = operand(number.source);
    return number.source.source == Source::real
               ? fmt::format("GivenNumber({}.real, {}.integer)", given, operand(*number.exact))
               : fmt::format("GivenNumber({}.integer)", given);
  }
  return fmt::format("number<{}>({}.{})", to_string(number.used), operand(number.source),
                     number.source.source == Source::real ? "real" : "integer");
}

std::string LaunchWriter::tensor(const LoopNest::Tensor& tensor, std::string_view steps) {
  if (tensor.is_index)
    return fmt::format("Indices<{}>{{{}}}", step_of(tensor.strides[0]), integers(tensor.strides));
  const std::string element = cpp_text::element(tensor);
  if (is_passed_by_value(tensor))
    return fmt::format("passed<{}>({})", element, element_words(tensor));
  if (steps.empty()) steps = step_of(tensor.strides[0]);
  const std::string address = operand(tensor.source);
  const bool needs_strides = tensor.strides.size() > 1 || steps == "Step::strided";
  return fmt::format("Tensor<{}, {}>{{{}.pointer, {}}}", element, steps, address,
                     needs_strides ? integers(tensor.strides) : "nullptr");
}

std::string LaunchWriter::outputs(const LoopNest& nest, const WriteTensor& write) {
  const std::string all = join(nest.outputs, ", ", [&](const LoopNest::Tensor& output) {
    return write ? write(output) : tensor(output);
  });
  return nest.outputs.size() == 1 ? all : fmt::format("outputs({})", all);
}

std::string LaunchWriter::inputs(const LoopNest& nest, const WriteTensor& write) {
  std::string text;
  for (const LoopNest::Input& input : nest.inputs) {
    if (const auto* each = std::get_if<LoopNest::Tensor>(&input.value)) {
      text += ",\n      " + (write ? write(*each) : tensor(*each));
    } else if (const auto* given = std::get_if<LoopNest::RunTimeNumber>(&input.value)) {
      text += fmt::format(",\n      same({})", number(*given));
    }
  }
  return text;
}

std::string LaunchWriter::streamed(const LoopNest::Tensor& output) {
  streamed_ = launch.operands.size();
  return fmt::format("streamed({}, streams)", tensor(output, "Step::dense"));
}

std::string LaunchWriter::streaming(std::string_view statement) const {
  if (!streamed_) return std::string(statement);
  // In place, each line was just read into the cache, where a plain store is faster.
  std::string condition = "true";
  for (std::size_t i = 0; i < launch.operands.size(); ++i) {
    if (launch.operands[i].source != Source::tensor) continue;
    condition += fmt::format(" && {0}operands[{1}].pointer != {0}operands[{2}].pointer", prefix_, i,
                             *streamed_);
  }
  return fmt::format("  const bool streams = {};\n{}  finish_streams();\n", condition, statement);
}

std::string LaunchWriter::report(const Declaration& declaration) {
  if (declaration.errors.empty()) return "";
  return fmt::format("  report(status, {}.pointer);\n", operand({Source::status}));
}

std::string LaunchWriter::kernel(const std::string& name, std::string_view statements,
                                 std::string_view bounds) {
  launch.function = name;
  if (device_ != DeviceType::cuda) {
    return fmt::format("KERNARY_KERNEL({}) {{\n  Status status;\n{}}}\n", name, statements);
  }
  const std::size_t words = launch.operands.size() + launch.integers.size();
  return fmt::format(
      "KERNARY_KERNEL({}, {}, {}) {{\n"
      "  const Operand* operands = words.at;\n"
      "  const i64* integers = &words.at[{}].integer;\n"
      "  Status status;\n{}}}\n",
      name, std::max<std::size_t>({words, fixed_words, 1}), bounds,
      fixed_words != 0 ? "operands[0].integer" : std::to_string(launch.operands.size()),
      statements);
}

std::string_view step_of(const Product& stride, const Product& dense) {
  if (stride == 0) return "Step::fixed";
  return stride == dense ? "Step::dense" : "Step::strided";
}

}  // namespace kernary
