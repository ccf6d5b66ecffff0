#include "runtime/bundle/damage.h"

#include <algorithm>
#include <set>

#include "cache/base/text.h"
#include "cache/store/columns.h"
#include "cache/store/weights_file.h"

namespace kernary {
namespace {

class DamageFinder {
 public:
  explicit DamageFinder(Store& bundle) : bundle_(bundle) {}

  DamageReport run() && {
    try {
      findings_ = bundle_.structural_damage();
      const auto signature = bundle_.check_signature();
      check_ops();
      check_artifacts();
      check_weights();
      const std::size_t entries = check_entries(signature.has_value());
      const std::optional<ShardRecord> shard = bundle_.shard();
      if (shard && shard->damaged) findings_.emplace_back("its shard's number is damaged");
      const std::size_t rows =
          ops_.size() + artifacts_.size() + weights_.size() + entries + (shard ? 1 : 0);
      if (signature && signature->rows != rows) {
        findings_.emplace_back("rows have been removed since it was signed");
      }
      if (signature && findings_.empty()) return {{}, signature->signer};
    } catch (const sqlite::Failure& failure) {
      findings_.emplace_back(failure.what());
    } catch (const Untrusted& refusal) {
      findings_.emplace_back(refusal.what());
    }
    return {std::move(findings_), std::nullopt};
  }

 private:
  void check_ops() {
    for (const OpRecord& op : bundle_.ops()) {
      if (op.damaged) findings_.push_back(fmt::format("the declaration of {} is damaged", op.name));
      ops_.insert(op.name);
    }
  }

  void check_artifacts() {
    for (const std::string& key : bundle_.artifact_keys()) {
      const auto artifact = bundle_.artifact(key);
      if (!artifact || artifact->damaged) {
        findings_.push_back(fmt::format("the artifact {} is damaged", abbreviated(key)));
      }
      artifacts_.insert(key);
    }
  }

  void check_weights() {
    for (const WeightsRecord& record : bundle_.all_weights()) {
      weights_.insert(record.key);
      try {
        const MappedWeights checked(bundle_.weights_path(record), record,
                                    MappedWeights::Check::digest);
      } catch (const Error& error) {
        findings_.emplace_back(error.what());
      }
    }
  }

  /// Returns how many distinct entries there are, if asked to count. A copy of one row must not
  /// make up for the removal of another.
  std::size_t check_entries(bool counts) {
    std::set<Digest> distinct;
    bundle_.for_each_entry([&](const Entry& entry) {
      if (counts) distinct.insert(encoded(entry).raw_digest());
      if (entry.damaged) {
        findings_.push_back(fmt::format("the entry {} is damaged", entry.guard));
      } else if (!has_parts(entry)) {
        findings_.push_back(
            fmt::format("the entry {} has lost an artifact, its weights or its op", entry.guard));
      }
    });
    return distinct.size();
  }

  [[nodiscard]] bool has_parts(const Entry& entry) const {
    return ops_.contains(entry.op) && (entry.weights.empty() || weights_.contains(entry.weights)) &&
           std::ranges::all_of(entry.artifacts(),
                               [&](const std::string& key) { return artifacts_.contains(key); });
  }

  Store& bundle_;
  std::vector<std::string> findings_;
  std::set<std::string> ops_;
  std::set<std::string> artifacts_;
  std::set<std::string> weights_;
};

}  // namespace

DamageReport find_damage(Store& bundle) { return DamageFinder(bundle).run(); }

}  // namespace kernary
