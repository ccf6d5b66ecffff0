#pragma once

#include <map>
#include <mutex>
#include <span>

#include "compiler/driver/compiler.h"
#include "compiler/driver/worker.h"

namespace kernary {

/// What only Python can tell about a `@triton.jit` function.
struct TritonKernel {
  struct Parameter {
    std::string name;
    bool is_constexpr;
    std::string type;  ///< From its annotation, such as "i64". Empty if it has none.
    bool specializes;
    bool specializes_on_alignment;
  };
  /// By parameter. A value that is not an integer is unset.
  using Values = std::map<std::string, std::optional<std::int64_t>>;

  std::vector<Parameter> parameters;
  Values defaults;
  std::vector<Values> configs;          ///< Of `@triton.autotune`.
  std::vector<std::string> heuristics;  ///< The parameters that `@triton.heuristics` sets.
};

/// Triton, with one op's kernel file imported. It starts Python when it is first asked anything.
class TritonCompiler final : public Compiler {
 public:
  TritonCompiler(const std::vector<Sources::File>& files, std::span<const Declaration> overloads);

  /// It covers Triton's version and every function that the op's kernels call.
  const std::optional<std::string>& identity() override { return description().identity; }
  /// One that the op launches. Throws if Python or Triton is missing, or the file is wrong.
  const TritonKernel& kernel(const std::string& name);

 private:
  struct Description {
    std::optional<std::string> identity;
    std::string error;
    std::map<std::string, TritonKernel> kernels;
  };

  std::string why_unusable() override { return description().error; }
  std::string build_image(const Program& program) override;
  const Description& description();
  Description describe();
  std::string ask(protocol::Message request);

  std::vector<std::string> files_;  ///< Paths and contents by turns.
  std::set<std::string> calls_;     ///< As `triton(...)` has them.
  std::vector<std::string> command_;
  WorkerPool pool_;
  std::mutex mutex_;
  std::optional<Description> description_;
};

}  // namespace kernary
