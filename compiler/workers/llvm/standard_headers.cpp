#include "compiler/workers/llvm/standard_headers.h"

/// Made by embed_headers.cmake: paths and contents by turns, each ending in a NUL, and then a NUL.
extern "C" const char kernary_standard_headers[];

namespace kernary::worker {
namespace {

constexpr const char* configuration = R"(
#define _LIBCPP_ABI_VERSION 1
#define _LIBCPP_ABI_NAMESPACE __1
#define _LIBCPP_HARDENING_MODE_DEFAULT 2
#define _LIBCPP_PSTL_BACKEND_SERIAL
#define _LIBCPP_HAS_NO_FILESYSTEM
#define _LIBCPP_HAS_NO_LOCALIZATION
#define _LIBCPP_HAS_NO_MONOTONIC_CLOCK
#define _LIBCPP_HAS_NO_RANDOM_DEVICE
#define _LIBCPP_HAS_NO_THREADS
#define _LIBCPP_HAS_NO_UNICODE
#define _LIBCPP_HAS_NO_VENDOR_AVAILABILITY_ANNOTATIONS
#define _LIBCPP_HAS_NO_WIDE_CHARACTERS
#define _LIBCPP_REMOVE_TRANSITIVE_INCLUDES
#define _LIBCPP_VERBOSE_ABORT(...) __builtin_trap()
)";

/// libc++ declares the rest only if it exists.
constexpr const char* c_library = R"(
#pragma once
#include <stddef.h>
#define EOF (-1)
typedef struct { int state; } mbstate_t;
typedef struct { long quot, rem; } ldiv_t;
typedef struct { long long quot, rem; } lldiv_t;
ldiv_t ldiv(long, long);
lldiv_t lldiv(long long, long long);
[[noreturn]] inline void abort() { __builtin_trap(); }
)";

}  // namespace

void add_standard_headers(llvm::vfs::InMemoryFileSystem& files) {
  const auto add = [&](const llvm::Twine& path, llvm::StringRef content) {
    files.addFile(path, 0, llvm::MemoryBuffer::getMemBuffer(content, path.str()));
  };
  add("/include/c++/__config_site", configuration);
  add("/include/c/features.h", "");
  add("/include/c/stdlib.h", c_library);
  for (const char* name :
       {"bits/types/mbstate_t.h", "ctype.h", "errno.h", "math.h", "stdio.h", "string.h", "time.h"})
    add(llvm::Twine("/include/c/") + name, "#include <stdlib.h>\n");
  for (const char* next = &kernary_standard_headers[0]; *next != '\0';) {
    const llvm::StringRef path = next;
    const llvm::StringRef content = path.end() + 1;
    add(path, content);
    next = content.end() + 1;
  }
}

}  // namespace kernary::worker
