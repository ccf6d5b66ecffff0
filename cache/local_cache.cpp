#include "cache/local_cache.h"

#include "cache/environment.h"
#include "cache/text.h"

namespace kernary {

namespace fs = std::filesystem;

fs::path default_cache_folder() {
  if (const auto folder = environment("KERNARY_CACHE_DIR")) return *folder;
  if (const auto folder = environment("XDG_CACHE_HOME")) return fs::path(*folder) / "kernary";
  if (const auto home = environment("HOME")) return fs::path(*home) / ".cache" / "kernary";
  return {};
}

LocalCache::LocalCache(const fs::path& folder) {
  const fs::path chosen = folder.empty() ? default_cache_folder() : folder;
  if (!chosen.empty()) {
    file_ = fs::absolute(chosen) / fmt::format("cache-v{}.sqlite", format_version);
  }
}

void LocalCache::use(bool create, const std::function<void(Store&)>& action) {
  const std::scoped_lock lock(mutex_);
  if (!readable_ || (create && !writable_)) return;
  if (!store_) {
    std::error_code error;
    if (!create && !fs::exists(file_, error)) return;
    if (file_.empty()) {
      readable_ = false;
      return give_up("neither KERNARY_CACHE_DIR nor HOME is set");
    }
    try {
      fs::create_directories(file_.parent_path(), error);
      if (error) fail("cannot create {}: {}", file_.parent_path().string(), error.message());
      store_ = Store::open_cache(file_);
    } catch (const Error& failure) {
      readable_ = false;
      return give_up(failure.what());
    }
  }
  try {
    action(*store_);
  } catch (const sqlite::Failure& failure) {
    (create ? writable_ : readable_) = false;
    give_up(failure.what());
  }
}

void LocalCache::give_up(std::string_view cause) {
  if (std::exchange(warned_, true)) return;
  print_diagnostic(fmt::format("warning: new kernels will be kept in memory only: {}", cause));
}

}  // namespace kernary
