#include "runtime/bundle/summary.h"

#include <set>

#include "cache/base/files.h"
#include "cache/store/weights_file.h"

namespace kernary {

BundleSummary write_and_summarize(const std::filesystem::path& output, BundleContents contents,
                                  const std::optional<SecretKey>& signer) {
  std::set<std::string> targets;
  for (const Entry& entry : contents.entries) targets.insert(entry.target);
  std::set<std::filesystem::path> weights;
  for (const auto& [key, record] : contents.weights) {
    weights.insert(link_target(output).parent_path() / weights_file_name(record));
  }
  const BundleSize size = write_bundle(output, std::move(contents), signer);
  return {.entries = size.entries,
          .artifacts = size.artifacts,
          .targets = {targets.begin(), targets.end()},
          .weights = {weights.begin(), weights.end()}};
}

}  // namespace kernary
