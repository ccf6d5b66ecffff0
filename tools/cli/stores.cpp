#include "tools/cli/stores.h"

#include "cache/store/local_cache.h"

namespace kernary::cli {

Stores open_bundles(const Common& common) {
  return Store::open_bundles(common.cache.bundles, Trust::from_options(common.cache.trust));
}

void add_writable_cache(const Common& common, Stores& stores) {
  const std::filesystem::path file = LocalCache(common.cache.dir).file();
  std::error_code ignored;
  if (std::filesystem::exists(file, ignored)) stores.push_back(Store::open_cache(file));
}

}  // namespace kernary::cli
