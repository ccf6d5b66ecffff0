#include "compiler/driver/cpp_compiler.h"

#include <algorithm>

#include "cache/base/hash.h"
#include "cache/base/text.h"
#include "cache/recipe/module_list.h"
#include "compiler/driver/cuda_headers.h"
#include "compiler/driver/installation.h"

namespace kernary {
namespace {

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

/// For mistakes that are common in ported code, and that compilers describe badly.
std::string_view advice_on_porting(std::string_view diagnostics) {
  const auto says = [&](std::string_view words) {
    return diagnostics.find(words) != std::string::npos;
  };
  if (says("device-side kernel launch"))
    return "\nPut host code, such as a launch with <<<>>>, under #ifndef KERNARY_CUDA.";
  if (says("file not found") || says("open source file"))
    return "\nA kernel has only the standard headers that need no heap, exceptions or streams. "
           "Name "
           "a folder of your own headers with options(\"-Ifolder\").";
  if (says("long double"))
    return "\nThe maths functions take float and double, and no long double.";
  return "";
}

std::vector<std::string> command_of(const CppCompiler::Parts& parts) {
  std::vector<std::string> words = {parts.worker};
  words.insert(words.end(), parts.libraries.begin(), parts.libraries.end());
  for (const std::filesystem::path& folder : parts.cuda_headers)
    words.push_back("-I" + folder.string());
  return words;
}

}  // namespace

CppCompiler::CppCompiler(Parts parts, std::size_t most_workers)
    : parts_(std::move(parts)), pool_(command_of(parts_), most_workers) {}

const std::optional<std::string>& CppCompiler::identity() {
  std::call_once(identified_, [&] {
    const std::string worker = binary_identity(parts_.worker);
    if (worker.empty() || !parts_.missing.empty()) return;
    Hasher hasher;
    hasher.add(KERNARY_VERSION).add(prelude_digest()).add(worker);
    for (const auto& library : parts_.libraries) hasher.add(binary_identity(library));
    for (const auto& folder : parts_.cuda_headers) hasher.add(digest_of_cuda_headers(folder));
    identity_ = hasher.digest();
  });
  return identity_;
}

std::string CppCompiler::why_unusable() {
  if (!parts_.missing.empty()) return "no compiler is installed: " + parts_.missing;
  return fmt::format(
      "no compiler is installed: {} is missing. Use a bundle, or install the whole of Kernary: "
      "kernary-runtime has no compilers.",
      parts_.worker.string());
}

protocol::Message CppCompiler::request_for(const Program& program) const {
  const bool has_headers = parts_.device == DeviceType::cpu || !parts_.cuda_headers.empty();
  std::string source = fmt::format("{}#define KERNARY_DECLARATION {}\n#line 1 \"{}\"\n{}",
                                   beyond_prelude(prelude_, program, has_headers), program.line,
                                   protocol::main_path, program.source);
  protocol::Message request = {"compile", program.target.name(), std::move(source), prelude_.text};
  for (const Sources::File& file : program.sources->files()) {
    request.push_back(file.virtual_path);
    request.push_back(file.content);
  }
  return request;
}

std::string CppCompiler::advice_on_headers(const Program& program,
                                           std::string_view diagnostics) const {
  if (parts_.device != DeviceType::cuda || !wants_cuda_headers(*program.sources)) return "";
  if (!parts_.cuda_headers.empty() && diagnostics.find("open source file") == std::string::npos)
    return "";
  return fmt::format(
      "\nIt includes headers that are not installed beside {}. Install the CUDA toolkit, or `pip "
      "install nvidia-cuda-nvrtc nvidia-cuda-runtime nvidia-cuda-crt nvidia-cuda-cccl`.",
      parts_.libraries.front().string());
}

std::string CppCompiler::build_image(const Program& program) {
  std::call_once(flattened_, [&] { prelude_ = prelude_for(parts_.device); });
  protocol::Message reply;
  try {
    reply = pool_.ask(request_for(program));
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
    fail<CompileError>("{}: {} does not compile:{}{}{}", program.op,
                       program.sources->files().front().real_path.string(),
                       advice_on_headers(program, reply[1]),
                       program.sources->with_real_paths(without_generated_includes(reply[1])),
                       advice_on_porting(reply[1]));
  }
  return std::move(reply[1]);
}

std::string CppCompiler::disassemble(const Artifact& artifact) {
  const Target target = Target::parse(artifact.target);
  if (target.family() == Target::Family::ptx) {
    const auto listed = listed_functions(artifact.image);
    if (listed.empty()) return artifact.image;
    return join(listed, "\n", [](const auto& each) { return each.second.module; });
  }
  if (target.family() == Target::Family::cubin)
    fail("write the CUBIN with -o, and give it to nvdisasm");
  required_identity();
  protocol::Message reply = pool_.ask({"disassemble", artifact.target, artifact.image});
  if (reply[0] != "ok") fail<CompileError>("{}", reply[1]);
  return std::move(reply[1]);
}

}  // namespace kernary
