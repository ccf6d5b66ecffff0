#pragma once

#include <optional>
#include <string>

#include "cache/store/records.h"
#include "compiler/codegen/program.h"

namespace kernary {

/// One compiler, reached through its workers. Safe to share between threads.
class Compiler {
 public:
  Compiler() = default;
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;
  virtual ~Compiler() = default;

  /// A digest of all that bears on its output, apart from the program. Nothing if it cannot run.
  virtual const std::optional<std::string>& identity() = 0;
  /// The key that `compile` would give the artifact. Throws if it cannot run.
  std::string artifact_key(const Program& program);
  /// Throws a `CompileError` with the compiler's diagnostics.
  Artifact compile(const Program& program);

 protected:
  const std::string& required_identity();

 private:
  /// Why it has no identity.
  virtual std::string why_unusable() = 0;
  virtual std::string build_image(const Program& program) = 0;
};

}  // namespace kernary
