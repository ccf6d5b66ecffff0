#include "compiler/driver/installation.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <cstring>
#include <optional>

#include "cache/base/environment.h"
#include "cache/base/files.h"
#include "cache/base/hash.h"
#include "cache/base/immortal.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

/// The shared library that holds this code, or the program if it is linked in.
fs::path own_file() {
  static const char anchor = 0;
  Dl_info symbol{};
  link_map* object = nullptr;
  ::dladdr1(&anchor, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool is_library = object != nullptr && object->l_name[0] != '\0';
  std::error_code ignored;
  return fs::canonical(is_library ? object->l_name : "/proc/self/exe", ignored);
}

const fs::path& own_folder() {
  static const Immortal folder(own_file().parent_path());
  return folder.value;
}

/// A library's name can be relative to a working folder that later changes.
[[gnu::constructor]] void resolve_at_load_time() { own_folder(); }

template <class T>
std::optional<T> read_at(const Descriptor& file, std::uint64_t offset) {
  T value{};
  if (::pread(file.get(), &value, sizeof value, static_cast<off_t>(offset)) != sizeof value) {
    return std::nullopt;
  }
  return value;
}

std::optional<std::string> build_id(const Descriptor& file) {
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
  const auto padded = [](std::uint64_t size) { return (size + 3) / 4 * 4; };
  for (std::size_t i = 0; i < header->e_phnum; ++i) {
    const auto segment = read_at<Elf64_Phdr>(file, header->e_phoff + (i * sizeof(Elf64_Phdr)));
    if (!segment || segment->p_type != PT_NOTE) continue;
    for (std::uint64_t at = segment->p_offset; at < segment->p_offset + segment->p_filesz;) {
      const auto note = read_at<Elf64_Nhdr>(file, at);
      if (!note) break;
      at += sizeof(Elf64_Nhdr) + padded(note->n_namesz);
      if (note->n_type == NT_GNU_BUILD_ID && note->n_descsz <= 64) {
        std::string id(note->n_descsz, '\0');
        if (::pread(file.get(), id.data(), id.size(), static_cast<off_t>(at)) > 0) return id;
      }
      at += padded(note->n_descsz);
    }
  }
  return std::nullopt;
}

}  // namespace

fs::path worker_folder() {
  if (const auto folder = environment("KERNARY_WORKER_DIR")) return fs::absolute(*folder);
  // The Python module is at the root of its tree, and the others are in bin/ or lib/.
  std::error_code ignored;
  const bool is_root = fs::is_directory(own_folder() / "libexec" / "kernary", ignored) ||
                       fs::exists(own_folder() / "__init__.py", ignored);
  return (is_root ? own_folder() : own_folder().parent_path()) / "libexec" / "kernary";
}

fs::path find_shared_library(const fs::path& expected) {
  const std::string listed = fmt::format(
      "{}:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib:/usr/local/lib",
      environment("LD_LIBRARY_PATH").value_or(""));
  std::error_code ignored;
  if (fs::is_regular_file(expected, ignored)) return expected;
  for (const fs::path folder : split(listed, ':')) {
    fs::path found = folder / expected.filename();
    if (fs::is_regular_file(found, ignored)) return found;
  }
  return {};
}

std::string binary_identity(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return {};
  const auto id = build_id(file);
  if (!id) return Hasher().add(read_file(path)).digest();
  // The length tells apart a binary that was patched after it was linked.
  return Hasher().add(*id).add(::lseek(file.get(), 0, SEEK_END)).digest();
}

}  // namespace kernary
