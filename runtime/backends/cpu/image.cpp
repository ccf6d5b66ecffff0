#include "runtime/backends/cpu/image.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "cache/base/environment.h"
#include "cache/base/files.h"
#include "cache/base/text.h"
#include "runtime/backends/cpu/executable_memory.h"

namespace kernary::cpu {
namespace {

#ifdef __x86_64__
constexpr int host_machine = EM_X86_64;
#else
constexpr int host_machine = EM_AARCH64;
#endif

void require(bool holds) {
  if (!holds) fail(ErrorCode::load, "the artifact is not an image for this machine");
}

std::string_view slice(std::string_view elf, std::uint64_t offset, std::uint64_t size) {
  require(offset <= elf.size() && size <= elf.size() - offset);
  return elf.substr(offset, size);
}

template <class T>
T read(std::string_view elf, std::uint64_t table, std::uint64_t index = 0) {
  T value;
  const std::string_view bytes = slice(elf, table + (index * sizeof value), sizeof value);
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

struct Function {
  std::string_view name;
  std::uint64_t offset;
};

Elf64_Shdr symbol_table(std::string_view elf, const Elf64_Ehdr& header) {
  for (std::size_t i = 0;; ++i) {
    require(i < header.e_shnum);
    const auto section = read<Elf64_Shdr>(elf, header.e_shoff, i);
    if (section.sh_type == SHT_SYMTAB) return section;
  }
}

std::vector<Function> functions_in(std::string_view elf, const Elf64_Ehdr& header) {
  const Elf64_Shdr table = symbol_table(elf, header);
  const auto strings = read<Elf64_Shdr>(elf, header.e_shoff, table.sh_link);
  const std::string_view names = slice(elf, strings.sh_offset, strings.sh_size);
  std::vector<Function> functions;
  for (std::size_t i = 0; i < table.sh_size / sizeof(Elf64_Sym); ++i) {
    const auto symbol = read<Elf64_Sym>(elf, table.sh_offset, i);
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    require(symbol.st_name < names.size());
    // Many symbols may share one long name. That of a kernel is far shorter than this.
    const std::string_view name = names.substr(symbol.st_name, 2 * limits::name_bytes.most);
    functions.push_back({name.substr(0, name.find('\0')), symbol.st_value});
  }
  return functions;
}

/// Appends to the file in which `perf` looks up code that belongs to no library. A helper that
/// was not inlined has no symbol, so it counts toward the kernel before it.
void name_to_perf(const char* base, std::uint64_t size, std::vector<Function> functions,
                  std::string_view key) {
  std::ranges::sort(functions, {}, &Function::offset);
  std::string lines;
  for (std::size_t i = 0; i < functions.size(); ++i) {
    const Function& function = functions[i];
    const auto start = reinterpret_cast<std::uintptr_t>(base + function.offset);
    const std::uint64_t next = i + 1 < functions.size() ? functions[i + 1].offset : size;
    lines +=
        fmt::format("{:x} {:x} {}.{:.12}\n", start, next - function.offset, function.name, key);
  }
  const std::string path = fmt::format("/tmp/perf-{}.map", ::getpid());
  const Descriptor map(
      ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600));
  write_all(map.get(), lines);
}

}  // namespace

Image::Image(std::string_view elf, std::string_view key) {
  const auto header = read<Elf64_Ehdr>(elf, 0);
  require(elf.starts_with(ELFMAG) && header.e_machine == host_machine && header.e_phnum == 1);
  const auto segment = read<Elf64_Phdr>(elf, header.e_phoff);
  require(segment.p_type == PT_LOAD && segment.p_vaddr == 0 && segment.p_filesz == segment.p_memsz);
  const std::string_view code = slice(elf, segment.p_offset, segment.p_filesz);
  require(!code.empty());
  memory_ = executable_copy(code);

  const std::vector<Function> functions = functions_in(elf, header);
  for (const Function& function : functions) {
    require(function.offset < code.size());
    offsets_.emplace(function.name, function.offset);
  }
  if (environment("KERNARY_PERF_MAP") == "1")
    name_to_perf(memory_.get(), code.size(), functions, key);
}

KernaryKernel Image::function(std::string_view name) const {
  const auto found = offsets_.find(name);
  if (found == offsets_.end()) fail(ErrorCode::load, "the artifact has no function {}", name);
  return std::bit_cast<KernaryKernel>(memory_.get() + found->second);
}

}  // namespace kernary::cpu
