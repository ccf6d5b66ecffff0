#include "tests/cuda/stand_in/cubin.h"

#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace stand_in {
namespace {

template <class T>
T read_from(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

KernelTable table_in(std::string_view attributes) {
  constexpr std::uint16_t parameter = 0x1704;
  constexpr std::uint16_t required_threads = 0x1004;
  KernelTable table;
  while (!attributes.empty()) {
    const char* at = attributes.data();
    if (read_from<std::uint16_t>(at) == required_threads)
      table.required_threads = read_from<std::uint32_t>(at + 4);
    if (read_from<std::uint16_t>(at) == parameter) {
      const std::size_t place = read_from<std::uint16_t>(at + 8);
      table.parameter_bytes.resize(std::max(table.parameter_bytes.size(), place + 1));
      table.parameter_bytes[place] = read_from<std::uint32_t>(at + 12) >> 18;
    }
    attributes.remove_prefix(4 + (*at == 4 ? read_from<std::uint16_t>(at + 2) : 0));
  }
  return table;
}

}  // namespace

bool is_cubin(const char* image) { return std::memcmp(image, ELFMAG, SELFMAG) == 0; }

std::string copy_of_cubin(const char* image) {
  const auto header = read_from<Elf64_Ehdr>(image);
  return {image, std::max(header.e_shoff + (header.e_shnum * sizeof(Elf64_Shdr)),
                          header.e_phoff + (header.e_phnum * sizeof(Elf64_Phdr)))};
}

std::optional<KernelTable> table_of(const std::string& cubin, const std::string& kernel) {
  const auto header = read_from<Elf64_Ehdr>(cubin.data());
  const auto section = [&](std::size_t i) {
    return read_from<Elf64_Shdr>(&cubin.at(header.e_shoff + (i * sizeof(Elf64_Shdr))));
  };
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr info = section(i);
    if (&cubin.at(section(header.e_shstrndx).sh_offset + info.sh_name) == ".nv.info." + kernel)
      return table_in(std::string_view(cubin).substr(info.sh_offset, info.sh_size));
  }
  return std::nullopt;
}

}  // namespace stand_in
