#include "compiler/driver/compiler.h"

#include "cache/base/compression.h"
#include "cache/base/hash.h"
#include "cache/base/text.h"

namespace kernary {

const std::string& Compiler::required_identity() {
  const auto& known = identity();
  if (!known) fail<CompileError>("{}", why_unusable());
  return *known;
}

std::string Compiler::artifact_key(const Program& program) {
  return Hasher().add(program.digest).add(required_identity()).digest();
}

Artifact Compiler::compile(const Program& program) {
  if (!program.sources || !identity()) {
    fail<CompileError>("{}: cannot compile: {}", program.op,
                       program.sources ? why_unusable()
                                       : "a bundle declares it, but its kernel file is not loaded");
  }
  return {.key = artifact_key(program),
          .program = program.digest,
          .compiler = required_identity(),
          .target = program.target.name(),
          .family = program.family,
          .plan = program.summary,
          .source = compressed(program.source),
          .image = build_image(program)};
}

}  // namespace kernary
