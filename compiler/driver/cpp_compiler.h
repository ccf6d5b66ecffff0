#pragma once

#include <filesystem>
#include <mutex>

#include "compiler/driver/compiler.h"
#include "compiler/driver/prelude.h"
#include "compiler/driver/worker.h"

namespace kernary {

/// LLVM or NVRTC. It starts nothing until it is asked to compile.
class CppCompiler final : public Compiler {
 public:
  struct Parts {
    std::filesystem::path worker;
    /// What the worker loads that bears on its output. It is given them as its arguments.
    std::vector<std::filesystem::path> libraries;
    DeviceType device;
    /// Why there is no compiler, if something other than the worker is missing.
    std::string missing;
    std::vector<std::filesystem::path> cuda_headers{};  ///< Folders.
  };

  CppCompiler(Parts parts, std::size_t most_workers);

  [[nodiscard]] const Parts& parts() const { return parts_; }
  /// It covers the worker, its libraries and headers, the prelude and Kernary's version.
  const std::optional<std::string>& identity() override;
  std::string disassemble(const Artifact& artifact);

 private:
  std::string why_unusable() override;
  std::string build_image(const Program& program) override;
  [[nodiscard]] protocol::Message request_for(const Program& program) const;
  [[nodiscard]] std::string advice_on_headers(const Program& program,
                                              std::string_view diagnostics) const;

  Parts parts_;
  std::once_flag identified_;
  std::optional<std::string> identity_;
  std::once_flag flattened_;
  FlatSource prelude_;
  WorkerPool pool_;
};

}  // namespace kernary
