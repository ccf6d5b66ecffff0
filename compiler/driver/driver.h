#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <string>

#include "cache/store/records.h"
#include "compiler/codegen/program.h"
#include "compiler/driver/prelude.h"
#include "compiler/driver/worker.h"

namespace kernary {

/// One compiler, reached through its workers. Starts nothing until asked to compile. Safe to share.
class Compiler {
 public:
  struct Parts {
    std::filesystem::path worker;
    /// What the worker loads that bears on its output. It is given them as its arguments.
    std::vector<std::filesystem::path> libraries;
    DeviceType device;
    std::string lack;  ///< Why there is no compiler, if something other than the worker is missing.
  };

  explicit Compiler(Parts parts);

  [[nodiscard]] const std::filesystem::path& worker() const { return parts_.worker; }
  /// A digest of the worker, its libraries, the prelude and Kernary's version. Nothing if the
  /// worker is not installed.
  const std::optional<std::string>& identity();
  /// The key that `compile` would give the artifact. Throws if the worker is not installed.
  std::string artifact_key(const Program& program);

  /// Throws a `CompileError` with the compiler's diagnostics.
  Artifact compile(const Program& program);
  std::string disassemble(const Artifact& artifact);

 private:
  const std::string& required_identity();

  Parts parts_;
  std::once_flag identified_;
  std::optional<std::string> identity_;
  std::once_flag flattened_;
  FlatSource prelude_;
  WorkerPool pool_;
};

/// The compiler for each kind of device. Safe to share.
class Driver {
 public:
  Driver();

  Compiler& compiler_for(DeviceType device);

 private:
  std::filesystem::path folder_;
  Compiler llvm_;
  std::once_flag nvrtc_sought_;  ///< Only a CUDA miss pays for the search.
  std::optional<Compiler> nvrtc_;
};

}  // namespace kernary
