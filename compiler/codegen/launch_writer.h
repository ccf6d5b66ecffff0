#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "compiler/frontend/declaration.h"
#include "compiler/plan/loop_nest.h"

namespace kernary {

/// Collects a launch's operands and integers, and gives the C++ by which its kernel reads each.
class LaunchWriter {
 public:
  /// `prefix` starts the names of the kernel's two arrays.
  explicit LaunchWriter(DeviceType device, std::string prefix = "")
      : device_(device), prefix_(std::move(prefix)) {}

  Recipe::Launch launch;

  /// "integers[2]".
  std::string integer(Expr value);
  /// "integers + 2".
  std::string integers(std::span<const Expr> values);
  std::string integers(std::span<const Product> values);
  /// As `integers`: each count and its reciprocal, by which a GPU divides.
  std::string divisors(std::span<const Expr> counts);
  /// "operands[1]".
  std::string operand(Recipe::Operand source);
  /// The words of a 0-dim CPU tensor in a CUDA call, as arguments.
  std::string element_words(const LoopNest::Tensor& tensor);
  /// An expression of the type that the body takes.
  std::string number(const LoopNest::RunTimeNumber& number);

  [[nodiscard]] bool is_passed_by_value(const LoopNest::Tensor& tensor) const {
    return tensor.device != device_;
  }
  /// An operand of the loop templates. `steps` says how it moves, by default along loop 0.
  std::string tensor(const LoopNest::Tensor& tensor, std::string_view steps = {});
  using WriteTensor = std::function<std::string(const LoopNest::Tensor&)>;
  /// The nest's outputs, as one operand.
  std::string outputs(const LoopNest& nest, const WriteTensor& write = {});
  /// ", a, b": each of the nest's inputs that is a tensor or a run-time number.
  std::string inputs(const LoopNest& nest, const WriteTensor& write = {});

  /// An output with non-temporal stores. Its statement must go through `streaming`.
  std::string streamed(const LoopNest::Tensor& output);
  /// The statement, with what it needs if an output is streamed.
  [[nodiscard]] std::string streaming(std::string_view statement) const;

  /// The statement that hands `status` to the runtime. Empty if the op cannot fail.
  std::string report(const Declaration& declaration);
  /// A function that runs the statements with `status` in scope. Names the launch after it.
  /// `bounds` are the arguments of CUDA's `__launch_bounds__`.
  std::string kernel(const std::string& name, std::string_view statements,
                     std::string_view bounds = "block_threads");

  /// Of a kernel whose parameter has room for lists of any length.
  std::size_t fixed_words = 0;

 private:
  DeviceType device_;
  std::string prefix_;
  std::optional<std::size_t> streamed_;  ///< Its place among the operands.
};

/// "Step::dense" if the stride is `dense`, "Step::fixed" if it is 0, and else "Step::strided".
std::string_view step_of(const Product& stride, const Product& dense = 1);

}  // namespace kernary
