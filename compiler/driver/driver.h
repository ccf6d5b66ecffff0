#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "compiler/driver/cpp_compiler.h"

namespace kernary {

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

  /// The usual one.
  CppCompiler& compiler_for(DeviceType device);
  /// The one that those sources need, if there are any. It may be the sources' own.
  Compiler& compiler_for(DeviceType device, const Sources* sources);

 private:
  [[nodiscard]] std::size_t most_workers() const { return most_workers_ ? most_workers_() : 1; }
  [[nodiscard]] CppCompiler::Parts llvm_parts() const;
  [[nodiscard]] CppCompiler::Parts nvrtc_parts() const;

  std::filesystem::path folder_;
  WorkerLimit most_workers_;
  Destination destination_;
  // Each is sought when it is first needed, so that a hit in a bundle pays for no search.
  std::once_flag llvm_sought_;
  std::optional<CppCompiler> llvm_;
  std::once_flag nvrtc_sought_;
  std::optional<CppCompiler> nvrtc_;
  /// Apart, because its identity takes reading all of the headers.
  std::once_flag headers_sought_;
  std::optional<CppCompiler> nvrtc_with_headers_;
};

}  // namespace kernary
