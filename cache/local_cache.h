#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "cache/store.h"

namespace kernary {

/// KERNARY_CACHE_DIR, else the XDG cache folder. Empty if the environment names none.
std::filesystem::path default_cache_folder();

/// The writable cache of a machine. It is never the reason that a call fails: if its file cannot
/// be read or written, it warns once and acts as if empty. Safe to share between threads.
class LocalCache {
 public:
  /// Touches nothing yet. An empty path means `default_cache_folder()`.
  explicit LocalCache(const std::filesystem::path& folder);

  /// Its name carries the format version, so that two releases can share a folder.
  [[nodiscard]] const std::filesystem::path& file() const { return file_; }

  /// Runs `read` on the store, if there is a file and it works.
  void read(const std::function<void(Store&)>& read) { use(false, read); }
  /// Likewise, but creates the folder and the file if need be.
  void write(const std::function<void(Store&)>& write) { use(true, write); }

 private:
  void use(bool create, const std::function<void(Store&)>& action);
  void give_up(std::string_view cause);

  std::filesystem::path file_;
  std::mutex mutex_;
  std::unique_ptr<Store> store_;
  bool readable_ = true;
  bool writable_ = true;
  bool warned_ = false;
};

}  // namespace kernary
