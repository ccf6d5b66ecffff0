#pragma once

#include <memory>
#include <vector>

#include "cache/store/store.h"
#include "tools/cli/commands.h"

namespace kernary::cli {

using Stores = std::vector<std::unique_ptr<Store>>;

Stores open_bundles(const Common& common);

/// Adds the files of the writable cache, of which there is one for each format that was used.
void add_writable_cache(const Common& common, Stores& stores);

}  // namespace kernary::cli
