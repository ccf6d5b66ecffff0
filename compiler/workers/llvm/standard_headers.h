#pragma once

#include <llvm/Support/VirtualFileSystem.h>

#include <array>

namespace kernary::worker {

/// In the order in which they are searched.
inline constexpr std::array standard_folders = {"/include/c++", "/include/clang", "/include/c"};

/// Adds libc++ and Clang's own headers, which are built into the worker, and what libc++ needs of a
/// C library.
void add_standard_headers(llvm::vfs::InMemoryFileSystem& files);

}  // namespace kernary::worker
