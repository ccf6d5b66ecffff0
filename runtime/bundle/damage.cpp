#include "runtime/bundle/damage.h"

#include <set>

#include "cache/base/text.h"
#include "cache/store/columns.h"

namespace kernary {

DamageReport find_damage(Store& bundle) {
  std::vector<std::string> findings;
  try {
    findings = bundle.structural_damage();
    const auto signature = bundle.check_signature();
    std::set<std::string> ops;
    for (const OpRecord& op : bundle.ops()) {
      if (op.damaged) findings.push_back(fmt::format("the declaration of {} is damaged", op.name));
      ops.insert(op.name);
    }
    std::set<std::string> artifacts = {""};
    for (const std::string& key : bundle.artifact_keys()) {
      const auto artifact = bundle.artifact(key);
      if (!artifact || artifact->damaged) {
        findings.push_back(fmt::format("the artifact {} is damaged", abbreviated(key)));
      }
      artifacts.insert(key);
    }
    std::set<Digest> entries;
    bundle.for_each_entry([&](const Entry& entry) {
      if (signature) entries.insert(encoded(entry).raw_digest());
      if (entry.damaged) {
        findings.push_back(fmt::format("the entry {} is damaged", entry.guard));
      } else if (!artifacts.contains(entry.artifact) || !ops.contains(entry.op)) {
        findings.push_back(
            fmt::format("the entry {} has lost its artifact or its op", entry.guard));
      }
    });
    if (signature && signature->rows != ops.size() + (artifacts.size() - 1) + entries.size()) {
      findings.emplace_back("rows have been removed since it was signed");
    }
    if (signature && findings.empty()) return {{}, signature->signer};
  } catch (const sqlite::Failure& failure) {
    findings.emplace_back(failure.what());
  } catch (const Untrusted& refusal) {
    findings.emplace_back(refusal.what());
  }
  return {std::move(findings), std::nullopt};
}

}  // namespace kernary
