#include <kernary/bundle.h>

#include <map>
#include <set>

#include "cache/base/files.h"
#include "cache/base/fork.h"
#include "cache/base/text.h"
#include "cache/store/bundle_writer.h"
#include "cache/store/weights_file.h"
#include "compiler/frontend/catalog.h"
#include "runtime/bundle/damage.h"
#include "runtime/bundle/summary.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

/// Of two releases' declarations of a built-in, the merged bundle keeps the one that ranks higher.
auto rank_of_declaration(const OpRecord& op) {
  return std::pair(OpDefinition::from_bundle(op).revision(), op.source);
}

class Merger {
 public:
  void add(Store& bundle) {
    if (const auto damage = find_damage(bundle).findings; !damage.empty()) {
      fail(ErrorCode::damaged, "{} is damaged: {}", bundle.name(), damage.front());
    }
    for (const OpRecord& op : bundle.ops()) add_op(op, bundle.name());
    for (const std::string& key : bundle.artifact_keys()) {
      contents_.artifacts.try_emplace(key, bundle.artifact(key).value());
    }
    for (const WeightsRecord& record : bundle.all_weights()) {
      contents_.weights.try_emplace(record.key, record);
      weights_files_.try_emplace(record.key, bundle.weights_path(record));
    }
    bundle.for_each_entry([&](const Entry& entry) { contents_.entries.push_back(entry); });
    if (const std::optional<ShardRecord> shard = bundle.shard()) {
      builds_.try_emplace(shard->build, ShardedBuild{bundle.name(), shard->count, {}})
          .first->second.numbers.insert(shard->number);
    }
  }

  void require_all_shards() const {
    constexpr std::size_t most_named = 10;
    for (const auto& [digest, build] : builds_) {
      std::vector<std::int64_t> missing;
      for (std::int64_t i = 1; i <= build.count && missing.size() < most_named; ++i) {
        if (!build.numbers.contains(i)) missing.push_back(i);
      }
      if (missing.empty()) continue;
      const bool names_all = std::ssize(missing) + std::ssize(build.numbers) >= build.count;
      fail("{} is one of {} shards, and {} {}{} {} missing{}", build.first_file, build.count,
           missing.size() == 1 ? "shard" : "shards", fmt::join(missing, ", "),
           names_all ? "" : " and more", missing.size() == 1 ? "is" : "are",
           builds_.size() == 1 ? ""
                               : ". Other inputs are shards of a different build: all need the "
                                 "same manifest, kernel files, targets and release of Kernary");
    }
  }

  BundleSummary write(const fs::path& output, const std::optional<SecretKey>& signer) && {
    const fs::path folder = make_folder_for(output);
    for (const auto& [key, record] : contents_.weights) {
      copy_weights(weights_files_.at(key), folder, record);
    }
    return write_and_summarize(output, std::move(contents_), signer);
  }

 private:
  struct ShardedBuild {
    std::string first_file;
    std::int64_t count;
    std::set<std::int64_t> numbers;  ///< Of the shards that were given.
  };

  void add_op(const OpRecord& op, const std::string& bundle) {
    OpRecord& kept = contents_.ops.try_emplace(op.name, op).first->second;
    check_agreement(kept, first_declared_in_.try_emplace(op.name, bundle).first->second, op,
                    bundle);
    if (op.source != kept.source && rank_of_declaration(op) > rank_of_declaration(kept)) kept = op;
  }

  BundleContents contents_;
  std::map<std::string, std::string> first_declared_in_;  ///< By op.
  std::map<std::string, fs::path> weights_files_;         ///< By key.
  std::map<std::string, ShardedBuild> builds_;            ///< By digest.
};

}  // namespace

BundleSummary merge_bundles(std::span<const fs::path> inputs, const fs::path& output,
                            const CacheOptions& options) {
  if (inputs.empty()) fail("there are no bundles to merge");
  const Trust trust = Trust::from_options(options.trust);
  const std::optional<SecretKey> signer = SecretKey::from_options(options.sign);
  refuse_to_overwrite(options.sign, output);
  require_creatable(output);
  const ForkShield shield;
  Merger merger;
  for (const fs::path& path : inputs) merger.add(*Store::open_bundle(path, trust));
  merger.require_all_shards();
  return std::move(merger).write(output, signer);
}

}  // namespace kernary
