// The usual way is to fill anonymous pages and then make them executable. Under systemd's
// MemoryDenyWriteExecute no mapping may gain that right, so code is written to an unnamed file that
// is mapped executable from the start.

#include "runtime/backends/cpu/executable_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <system_error>

#include "cache/base/environment.h"
#include "cache/base/files.h"
#include "cache/base/fork.h"
#include "cache/base/immortal.h"
#include "cache/base/text.h"

namespace kernary::cpu {
namespace {

[[noreturn]] void fail_to_load(std::string_view action) {
  fail(ErrorCode::load, "cannot {} for a kernel: {}", action,
       std::generic_category().message(errno));
}

/// Null if it fails.
std::shared_ptr<char> map(std::size_t bytes, int protection, int flags, int file) {
  void* address = ::mmap(nullptr, bytes, protection, flags, file, 0);
  if (address == MAP_FAILED) return nullptr;
  return {static_cast<char*>(address), [bytes](char* start) { ::munmap(start, bytes); }};
}

/// Null if the system forbids it.
std::shared_ptr<char> copy_to_anonymous_pages(std::string_view code) {
  auto memory = map(code.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  if (!memory) fail_to_load("map memory");
  std::memcpy(memory.get(), code.data(), code.size());
  if (::mprotect(memory.get(), code.size(), PROT_READ | PROT_EXEC) == 0) return memory;
  if (errno != EACCES && errno != EPERM) fail_to_load("make memory executable");
  return nullptr;
}

/// Packs many kernels into each file, because a process may have only about 65,000 mappings. Only
/// the newest file is open, and a file goes when its last kernel does.
class CodeFiles {
 public:
  std::shared_ptr<char> append(std::string_view code) {
    static const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    const std::size_t bytes = (code.size() + page - 1) / page * page;
    const std::scoped_lock lock(mutex_);
    if (!is_open() || used_ + bytes > capacity_) start_file(std::max(bytes, usual_capacity));
    if (::lseek(file_, static_cast<off_t>(used_), SEEK_SET) < 0 || !write_all(file_, code)) {
      fail_to_load("write to executable memory");
    }
    return {mapping_, mapping_.get() + std::exchange(used_, used_ + bytes)};
  }

 private:
  static constexpr std::size_t usual_capacity = std::size_t{4} << 20;

  /// A daemon may close every descriptor, and then its number could be another file's.
  [[nodiscard]] bool is_open() const {
    struct stat now{};
    return ::fstat(file_, &now) == 0 && now.st_dev == identity_.st_dev &&
           now.st_ino == identity_.st_ino;
  }

  void start_file(std::size_t capacity) {
    if (is_open()) ::close(file_);
    file_ = -1;
    capacity_ = capacity;
    used_ = 0;
    if (try_file(::memfd_create("kernary", MFD_CLOEXEC))) return;
    // A service that denies writable code often denies memfd_create too.
    const std::string named = environment("TMPDIR").value_or("/tmp");
    for (const char* folder : {named.c_str(), "/dev/shm", "/var/tmp"}) {
      if (try_file(::open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600))) return;
    }
    fail(ErrorCode::load,
         "cannot load a kernel: this process may not make memory executable, and can execute "
         "neither a memfd nor a file in {}. Allow memfd_create, or set TMPDIR to a folder that is "
         "not noexec.",
         named);
  }

  bool try_file(int file) {
    if (file < 0) return false;
    mapping_ = map(capacity_, PROT_READ | PROT_EXEC, MAP_SHARED, file);
    if (mapping_ && ::fstat(file, &identity_) == 0) {
      file_ = file;
      return true;
    }
    ::close(file);
    return false;
  }

  std::mutex mutex_;
  int file_ = -1;
  struct stat identity_{};
  std::shared_ptr<char> mapping_;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
};

}  // namespace

std::shared_ptr<const char> executable_copy(std::string_view code) {
  static constinit std::atomic<bool> needs_file = false;
  std::shared_ptr<char> memory = needs_file ? nullptr : copy_to_anonymous_pages(code);
  if (!memory) {
    needs_file = true;  // Each refusal may be a line in the system's audit log.
    // A forked child shares its parent's files, so it must append to files of its own.
    static Immortal<PerProcess<CodeFiles>> files;
    memory = files.value->append(code);
  }
  __builtin___clear_cache(memory.get(), memory.get() + code.size());
  return memory;
}

}  // namespace kernary::cpu
