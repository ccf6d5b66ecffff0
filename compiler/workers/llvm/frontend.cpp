#include "compiler/workers/llvm/frontend.h"

#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Frontend/FrontendActions.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <clang/Serialization/ASTWriter.h>
#include <llvm/Support/VirtualFileSystem.h>

#include <stdexcept>

#include "cache/base/files.h"
#include "cache/base/hash.h"
#include "compiler/driver/installation.h"
#include "compiler/driver/protocol.h"
#include "compiler/workers/llvm/standard_headers.h"

namespace kernary::worker {
namespace {

using FileSystem = llvm::IntrusiveRefCntPtr<llvm::vfs::InMemoryFileSystem>;

constexpr const char* prelude_path = "/prelude.h";
constexpr const char* precompiled_path = "/prelude.pch";

void add_file(const FileSystem& files, llvm::StringRef path, const std::string& content) {
  files->addFile(path, 0, llvm::MemoryBuffer::getMemBuffer(content, path));
}

FileSystem file_system(std::span<const std::string> headers = {}) {
  auto files = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  if (files->setCurrentWorkingDirectory("/")) throw std::runtime_error("no file system in memory");
  for (std::size_t i = 0; i + 1 < headers.size(); i += 2)
    add_file(files, headers[i], headers[i + 1]);
  return files;
}

/// Precompiles into memory.
class PrecompileAction : public clang::ASTFrontendAction {
 public:
  [[nodiscard]] std::string result() const { return {buffer_->Data.data(), buffer_->Data.size()}; }

 protected:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& compiler,
                                                        llvm::StringRef /*file*/) override {
    return std::make_unique<clang::PCHGenerator>(
        compiler.getPreprocessor(), compiler.getModuleCache(), precompiled_path, "", buffer_,
        llvm::ArrayRef<std::shared_ptr<clang::ModuleFileExtension>>());
  }
  clang::TranslationUnitKind getTranslationUnitKind() override { return clang::TU_Prefix; }

 private:
  std::shared_ptr<clang::PCHBuffer> buffer_ = std::make_shared<clang::PCHBuffer>();
};

std::vector<const char*> arguments_for(const Machine& machine) {
  std::vector<const char*> arguments = {
      "-triple", machine.triple.c_str(), "-target-cpu", machine.cpu.c_str(),
      // The language.
      "-xc++", "-std=c++20", "-ffreestanding", "-nostdsysteminc", "-nobuiltininc", "-fno-rtti",
      "-fgnuc-version=4.2.1", "-fno-threadsafe-statics",
      // The same values on every target, and no undefined overflow.
      "-ffp-contract=off", "-fwrapv", "-relaxed-aliasing", "-fno-strict-float-cast-overflow",
      // Else every kernel would instantiate all that the prelude's plain functions use.
      "-fpch-instantiate-templates",
      // Code to be optimised elsewhere, and mapped at any address.
      "-O2", "-disable-llvm-passes", "-disable-llvm-verifier", "-discard-value-names",
      "-mrelocation-model", "pic", "-pic-level", "2", "-fvisibility=hidden",
      "-fstack-clash-protection",
      // Warnings are never shown, so those that mean a wrong result are errors.
      "-Wno-everything", "-Werror=return-type", "-Werror=uninitialized", "-Werror=date-time",
      "-Werror=infinite-recursion", "-ferror-limit", "5", "-ftemplate-backtrace-limit=1"};
  for (const char* folder : standard_folders)
    arguments.insert(arguments.end(), {"-isystem", folder});
  for (const std::string& option : machine.options) arguments.push_back(option.c_str());
  return arguments;
}

void run(clang::FrontendAction& action, const Machine& machine, const FileSystem& files,
         std::initializer_list<const char*> inputs) {
  std::vector<const char*> arguments = arguments_for(machine);
  arguments.insert(arguments.end(), inputs);

  std::string diagnostics;
  llvm::raw_string_ostream stream(diagnostics);
  clang::CompilerInstance compiler;
  clang::DiagnosticsEngine argument_errors(new clang::DiagnosticIDs, new clang::DiagnosticOptions,
                                           new clang::IgnoringDiagConsumer);
  if (!clang::CompilerInvocation::CreateFromArgs(compiler.getInvocation(), arguments,
                                                 argument_errors)) {
    throw std::runtime_error("this version of Clang refuses the worker's options");
  }
  compiler.createDiagnostics(
      new clang::TextDiagnosticPrinter(stream, &compiler.getDiagnosticOpts()));
  compiler.setVerboseOutputStream(llvm::nulls());
  compiler.createFileManager(files);
  if (!compiler.ExecuteAction(action)) throw std::runtime_error(diagnostics);
}

std::string precompile(const Machine& machine, const std::string& prelude) {
  const FileSystem files = file_system();
  add_file(files, prelude_path, prelude);
  PrecompileAction action;
  run(action, machine, files, {prelude_path});
  return action.result();
}

std::filesystem::path saved_path(const Machine& machine) {
  return std::filesystem::read_symlink("/proc/self/exe")
      .replace_filename(fmt::format("prelude-{}.pch", machine.name));
}

}  // namespace

Frontend::Frontend(std::span<char* const> libraries) {
  for (const char* library : libraries) libraries_ += binary_identity(library);
}

std::string Frontend::seal(const Machine& machine, const std::string& prelude,
                           std::string_view content) const {
  Hasher hasher;
  for (const char* argument : arguments_for(machine)) hasher.add(argument);
  return hasher.add(libraries_).add(prelude).add(Hasher().add(content).checksum()).digest();
}

void Frontend::save_precompiled(const Machine& machine, const std::string& prelude) const {
  const std::string content = precompile(machine, prelude);
  replace_file(saved_path(machine), seal(machine, prelude, content) + content);
}

const std::string& Frontend::precompiled(const Machine& machine, const std::string& prelude) {
  if (prelude != prelude_) {
    prelude_ = prelude;
    precompiled_.clear();
  }
  std::string& known = precompiled_[machine.name];
  if (!known.empty()) return known;
  if (const auto saved = llvm::MemoryBuffer::getFile(saved_path(machine).native())) {
    constexpr std::size_t seal_bytes = 64;
    const llvm::StringRef bytes = (*saved)->getBuffer();
    if (bytes.starts_with(seal(machine, prelude, bytes.substr(seal_bytes)))) {
      return known = bytes.substr(seal_bytes);
    }
  }
  return known = precompile(machine, prelude);
}

std::unique_ptr<llvm::Module> Frontend::compile(llvm::LLVMContext& context, const Machine& machine,
                                                const std::string& source,
                                                const std::string& prelude,
                                                std::span<const std::string> headers) {
  const FileSystem files = file_system(headers);
  add_file(files, prelude_path, prelude);
  add_file(files, precompiled_path, precompiled(machine, prelude));
  add_file(files, protocol::main_path, source);
  if (source.find("\n#include <") != std::string::npos) add_standard_headers(*files);
  clang::EmitLLVMOnlyAction action(&context);
  run(action, machine, files,
      {"-include-pch", precompiled_path, "-fno-validate-pch", protocol::main_path});
  return action.takeModule();
}

}  // namespace kernary::worker
