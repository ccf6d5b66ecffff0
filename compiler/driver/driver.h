#pragma once

#include <filesystem>
#include <functional>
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
    /// Why there is no compiler, if something other than the worker is missing.
    std::string missing;
  };

  Compiler(Parts parts, std::size_t most_workers);

  [[nodiscard]] const Parts& parts() const { return parts_; }
  /// A digest of the worker, its libraries, the prelude and Kernary's version. Nothing if the
  /// worker or one of its libraries is not installed.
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
  /// Where the code will run. Only for this machine must NVRTC suit the installed CUDA driver.
  enum class Destination : std::uint8_t { this_machine, any_machine };

  /// Gives the most compilers that may run at once in the process. It is asked only when a compiler
  /// is first needed, because counting the allowed cores would slow every start.
  using WorkerLimit = std::function<int()>;

  /// With no limit, it runs one compiler at a time.
  explicit Driver(WorkerLimit most_workers = {},
                  Destination destination = Destination::this_machine);

  Compiler& compiler_for(DeviceType device);

 private:
  [[nodiscard]] std::size_t most_workers() const { return most_workers_ ? most_workers_() : 1; }
  [[nodiscard]] Compiler::Parts llvm_parts() const;
  [[nodiscard]] Compiler::Parts nvrtc_parts() const;

  std::filesystem::path folder_;
  WorkerLimit most_workers_;
  Destination destination_;
  // Each is sought when it is first needed, so that a hit in a bundle pays for no search.
  std::once_flag llvm_sought_;
  std::optional<Compiler> llvm_;
  std::once_flag nvrtc_sought_;
  std::optional<Compiler> nvrtc_;
};

}  // namespace kernary
