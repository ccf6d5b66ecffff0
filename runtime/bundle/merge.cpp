#include <kernary/bundle.h>

#include "cache/base/files.h"
#include "cache/base/fork.h"
#include "cache/base/text.h"
#include "cache/store/bundle_writer.h"
#include "compiler/frontend/catalog.h"
#include "runtime/bundle/damage.h"

namespace kernary {
namespace {

/// Of two releases' declarations of a built-in, the merged bundle keeps the one that ranks higher.
auto rank_of_declaration(const OpRecord& op) {
  return std::pair(OpDefinition::from_bundle(op).revision(), op.source);
}

}  // namespace

BundleSummary merge_bundles(std::span<const std::filesystem::path> inputs,
                            const std::filesystem::path& output, const CacheOptions& options) {
  if (inputs.empty()) fail("there are no bundles to merge");
  const Trust trust = Trust::from_options(options.trust);
  const std::optional<SecretKey> signer = SecretKey::from_options(options.sign);
  refuse_to_overwrite(options.sign, output);
  const ForkShield shield;
  BundleContents contents;
  std::map<std::string, std::string> first_seen_in;
  for (const auto& path : inputs) {
    const auto bundle = Store::open_bundle(path, trust);
    if (const auto damage = find_damage(*bundle).findings; !damage.empty()) {
      fail(ErrorCode::damaged, "{} is damaged: {}", path.string(), damage.front());
    }
    for (const OpRecord& op : bundle->ops()) {
      OpRecord& kept = contents.ops.try_emplace(op.name, op).first->second;
      check_agreement(kept, first_seen_in.try_emplace(op.name, path.string()).first->second, op,
                      path.string());
      if (op.source != kept.source && rank_of_declaration(op) > rank_of_declaration(kept))
        kept = op;
    }
    for (const std::string& key : bundle->artifact_keys()) {
      contents.artifacts.try_emplace(key, bundle->artifact(key).value());
    }
    bundle->for_each_entry([&](const Entry& entry) { contents.entries.push_back(entry); });
  }
  const BundleSize size = write_bundle(output, std::move(contents), signer);
  return {size.entries, size.artifacts};
}

}  // namespace kernary
