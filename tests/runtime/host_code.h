#pragma once

#include <elf.h>

#include <array>
#include <bit>
#include <cstddef>
#include <string>

#include "cache/recipe/kernel_abi.h"

namespace kernary::test {

/// An image whose one function, `k`, jumps to a function of the test.
inline std::string image_that_calls(KernaryKernel function) {
  struct File {
    std::array<std::uint32_t, 2> jump;
    KernaryKernel target;
    Elf64_Phdr segment;
    Elf64_Shdr symbols;
    Elf64_Shdr strings;
    Elf64_Sym symbol;
    std::array<char, 8> names;
  };
#ifdef __x86_64__
  constexpr Elf64_Half machine = EM_X86_64;
  constexpr std::array<std::uint32_t, 2> jump = {0x0002'25FF, 0};  // jmp *2(%rip)
#else
  constexpr Elf64_Half machine = EM_AARCH64;
  constexpr std::array<std::uint32_t, 2> jump = {0x5800'0050, 0xD61F'0200};  // ldr x16, 8; br x16
#endif
  constexpr std::size_t start = sizeof(Elf64_Ehdr);
  const Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3},
                          .e_machine = machine,
                          .e_phoff = start + offsetof(File, segment),
                          .e_shoff = start + offsetof(File, symbols),
                          .e_phnum = 1,
                          .e_shnum = 2};
  const File file{jump,
                  function,
                  {.p_type = PT_LOAD, .p_offset = start, .p_filesz = 16, .p_memsz = 16},
                  {.sh_type = SHT_SYMTAB,
                   .sh_offset = start + offsetof(File, symbol),
                   .sh_size = sizeof(Elf64_Sym),
                   .sh_link = 1},
                  {.sh_offset = start + offsetof(File, names), .sh_size = 2},
                  {.st_info = STT_FUNC},
                  {'k'}};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) +
         std::string(reinterpret_cast<const char*>(&file), sizeof file);
}

}  // namespace kernary::test
