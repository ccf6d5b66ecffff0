#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <string>

#include "cache/records.h"
#include "compiler/program.h"
#include "compiler/worker.h"

namespace kernary {

/// One compiler, reached through its workers. Starts nothing until asked to compile. Safe to share.
class Compiler {
 public:
  /// `libraries` are what the worker loads that bears on its output.
  Compiler(std::filesystem::path worker, std::vector<std::filesystem::path> libraries,
           std::string prelude);

  [[nodiscard]] const std::filesystem::path& worker() const { return worker_; }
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

  std::filesystem::path worker_;
  std::vector<std::filesystem::path> libraries_;
  std::string prelude_;  ///< The embedded file that every source is compiled after.
  std::once_flag identified_;
  std::optional<std::string> identity_;
  WorkerPool pool_;
};

/// The compiler for each kind of device. Safe to share.
class Driver {
 public:
  Driver();

  Compiler& compiler_for(DeviceType device);

 private:
  Compiler llvm_;
};

}  // namespace kernary
