#include "tools/cli/stores.h"

#include "cache/store/local_cache.h"

namespace kernary::cli {

Stores open_bundles(const Common& common) {
  return Store::open_bundles(common.cache.bundles, Trust::from_options(common.cache.trust));
}

void add_writable_cache(const Common& common, Stores& stores) {
  for (auto& store : LocalCache(common.cache.dir).open_stores()) stores.push_back(std::move(store));
}

}  // namespace kernary::cli
