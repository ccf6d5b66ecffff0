#include "cache/base/quantities.h"
#include "cache/base/text.h"
#include "cache/store/local_cache.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"

namespace kernary::cli {
namespace {

Exit report_removal(const Common& common, const Removal& removal) {
  if (common.json) {
    say_json({{"removed_entries", removal.entries},
              {"removed_artifacts", removal.artifacts},
              {"bytes_left", removal.bytes_left}});
  } else {
    say(fmt::format("Removed {} and {}. The cache takes {} bytes.",
                    counted(removal.entries, "entry", "entries"),
                    counted(removal.artifacts, "artifact", "artifacts"), removal.bytes_left));
  }
  return Exit::yes;
}

}  // namespace

Exit gc(const Common& common, const GcOptions& options) {
  std::optional<std::int64_t> max_bytes;
  std::optional<std::chrono::microseconds> max_age;
  if (options.max_size) max_bytes = parse_size(*options.max_size, "--max-size");
  if (options.max_age) max_age = parse_duration(*options.max_age, "--max-age");
  LocalCache cache(common.cache.dir, common.cache.cache_size);
  return report_removal(common, cache.trim(max_bytes, max_age));
}

Exit clear(const Common& common) {
  return report_removal(common, LocalCache(common.cache.dir).clear());
}

}  // namespace kernary::cli
