#pragma once

#include <filesystem>

// Where the writable cache lives, and whether that place can be trusted.

namespace kernary {

/// KERNARY_CACHE_DIR, else the XDG cache folder. Empty if the environment names none.
std::filesystem::path default_cache_folder();

/// Where the cache in this file keeps packed weights.
std::filesystem::path weights_folder_of(const std::filesystem::path& cache_file);

/// Makes whichever of the folder and its parents are missing, for this user alone.
void create_private_folder(const std::filesystem::path& folder);

/// Throws, and says what to do, if another user owns the file or folder or can write to it.
/// One that does not exist passes.
void require_private(const std::filesystem::path& path);

/// Whether the path is on a kind of file system that only one machine can have mounted.
bool is_on_local_file_system(const std::filesystem::path& path);

}  // namespace kernary
