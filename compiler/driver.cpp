#include "compiler/driver.h"

#include "cache/hash.h"
#include "cache/text.h"
#include "compiler/embedded.h"
#include "compiler/installation.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> llvm_libraries() {
#ifdef KERNARY_LLVM_LIBRARIES
  const auto paths = split(KERNARY_LLVM_LIBRARIES, ':');
  return {paths.begin(), paths.end()};
#else
  return {};
#endif
}

protocol::Message compile_request(const Program& program, std::string_view prelude) {
  protocol::Message request = {"compile", program.target.name(), program.source, ""};
  std::size_t prelude_files = 0;
  for (const bool first : {true, false}) {
    for (const EmbeddedFile& file : embedded_files()) {
      if ((file.path == prelude) != first || file.path.starts_with("ops/")) continue;
      request.push_back(fmt::format("/kernary/{}", file.path));
      request.emplace_back(file.content);
      ++prelude_files;
    }
  }
  request[3] = std::to_string(prelude_files);
  for (const Sources::File& file : program.sources->files()) {
    request.push_back(file.virtual_path);
    request.push_back(file.content);
  }
  return request;
}

/// Drops the lines that only say that the generated source includes the user's.
std::string without_generated_includes(std::string_view diagnostics) {
  std::string kept;
  while (!diagnostics.empty()) {
    const std::string_view line = diagnostics.substr(0, diagnostics.find('\n'));
    if (!line.starts_with(fmt::format("In file included from {}", protocol::main_path))) {
      kept += fmt::format("\n{}", line);
    }
    diagnostics.remove_prefix(std::min(line.size() + 1, diagnostics.size()));
  }
  return kept;
}

}  // namespace

Compiler::Compiler(fs::path worker, std::vector<fs::path> libraries, std::string prelude)
    : worker_(std::move(worker)),
      libraries_(std::move(libraries)),
      prelude_(std::move(prelude)),
      pool_(worker_) {}

const std::optional<std::string>& Compiler::identity() {
  std::call_once(identified_, [&] {
    const std::string worker = binary_identity(worker_);
    if (worker.empty()) return;
    Hasher hasher;
    hasher.add(KERNARY_VERSION).add(prelude_digest()).add(worker);
    for (const fs::path& library : libraries_) hasher.add(binary_identity(library));
    identity_ = hasher.digest();
  });
  return identity_;
}

const std::string& Compiler::required_identity() {
  const auto& known = identity();
  if (known) return *known;
  fail<CompileError>("no compiler is installed: {} is missing. Install it, or use a bundle.",
                     worker_.string());
}

std::string Compiler::artifact_key(const Program& program) {
  return Hasher().add(program.digest).add(required_identity()).digest();
}

Artifact Compiler::compile(const Program& program) {
  protocol::Message reply;
  try {
    if (!program.sources) {
      fail<CompileError>("a bundle declares it, but its kernel file is not loaded");
    }
    required_identity();
    reply = pool_.ask(compile_request(program, prelude_));
  } catch (const CompileError& error) {
    fail<CompileError>("{}: cannot compile: {}", program.op, error.what());
  }
  if (reply[0] != "ok") {
    fail<CompileError>("{}: {} does not compile:{}", program.op,
                       program.sources->files().front().real_path.string(),
                       program.sources->with_real_paths(without_generated_includes(reply[1])));
  }
  return {.key = artifact_key(program),
          .program = program.digest,
          .compiler = required_identity(),
          .target = program.target.name(),
          .family = program.family,
          .plan = program.summary,
          .source = program.source,
          .image = std::move(reply[1])};
}

std::string Compiler::disassemble(const Artifact& artifact) {
  required_identity();
  protocol::Message reply = pool_.ask({"disassemble", artifact.target, artifact.image});
  if (reply[0] != "ok") fail<CompileError>("{}", reply[1]);
  return std::move(reply[1]);
}

Driver::Driver()
    : llvm_(worker_folder() / "kernary-llvm-worker", llvm_libraries(), "cpu/prelude.h") {}

Compiler& Driver::compiler_for(DeviceType device) {
  if (device == DeviceType::cuda) fail<CompileError>("this release cannot compile for CUDA");
  return llvm_;
}

}  // namespace kernary
