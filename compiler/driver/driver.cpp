#include "compiler/driver/driver.h"

#include <algorithm>

#include "cache/base/compression.h"
#include "cache/base/hash.h"
#include "cache/base/text.h"
#include "compiler/driver/installation.h"
#include "compiler/driver/nvrtc_search.h"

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

protocol::Message compile_request(const Program& program, const FlatSource& prelude) {
  FlatSource templates{.files = prelude.files};
  templates.append(program.templates);
  std::string source =
      fmt::format("{}#define KERNARY_DECLARATION {}\n#line 1 \"{}\"\n{}", templates.text,
                  program.line, protocol::main_path, program.source);
  protocol::Message request = {"compile", program.target.name(), std::move(source), prelude.text};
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

std::vector<std::string> command_of(const Compiler::Parts& parts) {
  std::vector<std::string> words = {parts.worker};
  words.insert(words.end(), parts.libraries.begin(), parts.libraries.end());
  return words;
}

}  // namespace

Compiler::Compiler(Parts parts, std::size_t most_workers)
    : parts_(std::move(parts)), pool_(command_of(parts_), most_workers) {}

const std::optional<std::string>& Compiler::identity() {
  std::call_once(identified_, [&] {
    const std::string worker = binary_identity(parts_.worker);
    if (worker.empty() || !parts_.missing.empty()) return;
    Hasher hasher;
    hasher.add(KERNARY_VERSION).add(prelude_digest()).add(worker);
    for (const fs::path& library : parts_.libraries) hasher.add(binary_identity(library));
    identity_ = hasher.digest();
  });
  return identity_;
}

const std::string& Compiler::required_identity() {
  const auto& known = identity();
  if (known) return *known;
  if (!parts_.missing.empty()) fail<CompileError>("no compiler is installed: {}", parts_.missing);
  fail<CompileError>("no compiler is installed: {} is missing. Install it, or use a bundle.",
                     parts_.worker.string());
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
    std::call_once(flattened_, [&] { prelude_ = prelude_for(parts_.device); });
    reply = pool_.ask(compile_request(program, prelude_));
  } catch (const CompileError& error) {
    fail<CompileError>("{}: cannot compile: {}", program.op, error.what());
  }
  if (reply[0] == "unsound" ||
      (reply[0] == "error" && reply[1].find(protocol::unsound_row_marker) != std::string::npos)) {
    fail<CompileError>(
        "{}: {}:{}: a row body must make the same calls on its row whatever the values, so put "
        "none under a run-time condition. It can have eight reductions, one keep and one cumsum.",
        program.op, program.sources->files().front().real_path.string(), program.line);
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
          .source = compressed(program.source),
          .image = std::move(reply[1])};
}

std::string Compiler::disassemble(const Artifact& artifact) {
  const Target target = Target::parse(artifact.target);
  if (target.family() == Target::Family::ptx) return artifact.image;
  if (target.family() == Target::Family::cubin)
    fail("write the CUBIN with -o, and give it to nvdisasm");
  required_identity();
  protocol::Message reply = pool_.ask({"disassemble", artifact.target, artifact.image});
  if (reply[0] != "ok") fail<CompileError>("{}", reply[1]);
  return std::move(reply[1]);
}

Driver::Driver(WorkerLimit most_workers, Destination destination)
    : folder_(worker_folder()), most_workers_(std::move(most_workers)), destination_(destination) {}

Compiler::Parts Driver::llvm_parts() const {
  Compiler::Parts parts{folder_ / "kernary-llvm-worker", {}, DeviceType::cpu, ""};
  for (const fs::path& library : llvm_libraries()) {
    if (parts.libraries.emplace_back(find_shared_library(library)).empty()) {
      parts.missing = library.string() + " is missing. Install LLVM and Clang 19, or use a bundle.";
    }
  }
  return parts;
}

Compiler::Parts Driver::nvrtc_parts() const {
  Compiler::Parts parts{folder_ / "kernary-nvrtc-worker", {}, DeviceType::cuda, ""};
  const auto found_for = [&](std::optional<int> driver_version) {
    try {
      parts.libraries = find_nvrtc(driver_version);
      parts.missing.clear();
    } catch (const Error& error) {
      parts.missing = error.what();
    }
    return parts.missing.empty();
  };
  if (!found_for(cuda_driver_version()) && destination_ == Destination::any_machine) {
    found_for(std::nullopt);
  }
  return parts;
}

Compiler& Driver::compiler_for(DeviceType device) {
  if (device == DeviceType::cuda) {
    std::call_once(nvrtc_sought_, [&] { nvrtc_.emplace(nvrtc_parts(), most_workers()); });
    return *nvrtc_;
  }
  std::call_once(llvm_sought_, [&] { llvm_.emplace(llvm_parts(), most_workers()); });
  return *llvm_;
}

}  // namespace kernary
