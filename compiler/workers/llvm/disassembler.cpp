#include "compiler/workers/llvm/disassembler.h"

#include <llvm-c/Disassembler.h>
#include <llvm/Object/ObjectFile.h>

#include <array>
#include <memory>

#include "cache/base/text.h"

namespace kernary::worker {
namespace {

template <class T>
T checked(llvm::Expected<T> value) {
  if (!value) fail("the image is malformed: {}", llvm::toString(value.takeError()));
  return std::move(*value);
}

}  // namespace

std::string disassemble(const std::string& image, const Machine& machine) {
  const auto file = checked(llvm::object::ObjectFile::createELFObjectFile({image, "image"}));
  const std::unique_ptr<void, void (*)(void*)> decoder(
      LLVMCreateDisasmCPUFeatures(machine.triple.c_str(), machine.cpu.c_str(),
                                  machine.features.c_str(), nullptr, 0, nullptr, nullptr),
      LLVMDisasmDispose);
  LLVMSetDisasmOptions(decoder.get(), LLVMDisassembler_Option_PrintImmHex);
  std::string listing;
  for (const llvm::object::SectionRef& section : file->sections()) {
    if (!section.isText()) continue;
    const llvm::StringRef contents = checked(section.getContents());
    std::vector<std::uint8_t> code(contents.bytes_begin(), contents.bytes_end());
    for (std::size_t offset = 0; offset < code.size();) {
      std::array<char, 256> text{};
      const std::uint64_t address = section.getAddress() + offset;
      const std::size_t length = LLVMDisasmInstruction(
          decoder.get(), &code[offset], code.size() - offset, address, text.data(), text.size());
      listing += fmt::format("{:6x}:{}\n", address, length == 0 ? "\t(unknown)" : text.data());
      offset += std::max<std::size_t>(length, 1);
    }
  }
  return listing;
}

}  // namespace kernary::worker
