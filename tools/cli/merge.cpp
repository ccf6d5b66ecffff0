#include "cache/base/text.h"
#include "cache/store/bundle_writer.h"
#include "compiler/frontend/catalog.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/stores.h"

namespace kernary::cli {
namespace {

/// Of two releases' declarations of a built-in, the merged bundle keeps the one that ranks higher.
auto rank(const OpRecord& op) {
  return std::pair(OpDefinition::from_bundle(op).revision(), op.source);
}

}  // namespace

Exit merge(const Common& common, const CombineOptions& options) {
  const Trust trust = Trust::from_options(common.cache.trust);
  const std::optional<SecretKey> signer = SecretKey::from_options(common.cache.sign);
  refuse_to_overwrite(common.cache.sign, options.output);
  BundleContents contents;
  std::map<std::string, std::string> first_seen_in;
  for (const auto& path : options.inputs) {
    const auto bundle = Store::open_bundle(path, trust);
    if (const auto damage = find_damage(*bundle); !damage.empty()) {
      fail("{} is damaged: {}", path.string(), damage.front());
    }
    for (const OpRecord& op : bundle->ops()) {
      OpRecord& kept = contents.ops.try_emplace(op.name, op).first->second;
      check_agreement(kept, first_seen_in.try_emplace(op.name, path.string()).first->second, op,
                      path.string());
      if (op.source != kept.source && rank(op) > rank(kept)) kept = op;
    }
    for (const std::string& key : bundle->artifact_keys()) {
      contents.artifacts.try_emplace(key, bundle->artifact(key).value());
    }
    bundle->for_each_entry([&](const Entry& entry) { contents.entries.push_back(entry); });
  }
  const BundleSize size = write_bundle(options.output, std::move(contents), signer);
  if (common.json) {
    say_json({{"entries", size.entries}, {"artifacts", size.artifacts}});
  } else {
    say(fmt::format("{}: {}, {}", options.output.string(),
                    counted(size.entries, "entry", "entries"),
                    counted(size.artifacts, "artifact", "artifacts")));
  }
  return Exit::yes;
}

}  // namespace kernary::cli
