#include "compiler/workers/llvm/linker.h"

#include <lld/Common/Driver.h>
#include <llvm/Object/ELFObjectFile.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "cache/base/files.h"
#include "cache/base/text.h"

LLD_HAS_DRIVER(elf)

namespace kernary::worker {
namespace {

constexpr std::string_view script = R"(
PHDRS { image PT_LOAD FILEHDR PHDRS FLAGS(5); }
SECTIONS {
  . = SIZEOF_HEADERS;
  .text : { *(.text .text.*) } :image
  .rodata : { *(.rodata .rodata.*) } :image
  /DISCARD/ : { *(.comment .eh_frame .note.*) }
})";

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view content) : file_(::memfd_create("kernary", 0)) {
    if (!file_ || !write_all(file_.get(), content)) fail_on_file("create", "a file in memory");
  }
  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

 private:
  Descriptor file_;
};

/// Tables of addresses count too: position-independent code keeps them in a writable section.
void refuse_writable_data(const std::string& object) {
  const auto file = llvm::cantFail(llvm::object::ObjectFile::createELFObjectFile({object, ""}));
  for (const llvm::object::ELFSectionRef section : file->sections()) {
    if ((section.getFlags() & llvm::ELF::SHF_WRITE) != 0 && section.getSize() != 0) {
      fail(
          "a kernel cannot have mutable global or static variables, or tables of pointers; "
          "make such data constexpr");
    }
  }
}

}  // namespace

std::string link_image(const std::string& object) {
  refuse_writable_data(object);
  const MemoryFile input(object);
  const MemoryFile layout(script);
  const MemoryFile output("");
  ::dup2(output.descriptor(), STDOUT_FILENO);
  const std::string input_path = input.path();
  const std::string layout_path = layout.path();
  const std::array arguments = {"ld.lld",           "--threads=1", "--entry=0",
                                "--discard-all",    "-T",          layout_path.c_str(),
                                input_path.c_str(), "-o",          "-"};
  std::string errors;
  llvm::raw_string_ostream stream(errors);
  const lld::Result result =
      lld::lldMain(arguments, llvm::nulls(), stream, {{lld::Gnu, &lld::elf::link}});
  if (!result.canRunAgain) ::_exit(1);
  if (result.retCode == 0) return read_file(output.path());
  std::erase(errors, '\r');
  fail("{}\na kernel can call only the prelude and what its own files define",
       errors.substr(0, errors.find('\n')));
}

}  // namespace kernary::worker
