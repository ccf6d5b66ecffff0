#include <map>
#include <set>

#include "cache/base/hash.h"
#include "cache/base/text.h"
#include "runtime/bundle/bundle_plan.h"

namespace kernary {
namespace {

/// Groups of programs that must be built together, because one entry uses them all, as a graph's
/// does. A union-find, in which a group is named by its least digest.
class ProgramGroups {
 public:
  explicit ProgramGroups(const BundlePlan& plan) {
    for (const auto& [digest, job] : plan.jobs) parents_.emplace(digest, digest);
    for (const BundlePlan::PendingEntry& entry : plan.entries) {
      for (const std::string& program : entry.programs) {
        const std::string_view a = group_of(program);
        const std::string_view b = group_of(entry.programs.front());
        parents_.at(std::max(a, b)) = std::min(a, b);
      }
    }
  }

  std::string_view group_of(std::string_view program) {
    auto node = parents_.find(program);
    while (node->second != node->first) {
      node->second = parents_.at(node->second);
      node = parents_.find(node->second);
    }
    return node->first;
  }

 private:
  std::map<std::string_view, std::string_view> parents_;
};

/// The programs of one shard. Each group goes to the shard that has the fewest programs so far, in
/// the order of their digests, which every machine sees alike.
std::set<std::string> programs_of_shard(const BundlePlan& plan, Shard shard) {
  ProgramGroups groups(plan);
  std::map<std::string_view, std::vector<std::string>> members;
  for (const auto& [digest, job] : plan.jobs) members[groups.group_of(digest)].push_back(digest);
  // Each is a count of programs, and a shard's number.
  std::set<std::pair<std::size_t, std::size_t>> loads;
  while (loads.size() < std::min(shard.count, members.size())) loads.emplace(0, loads.size() + 1);
  std::set<std::string> kept;
  for (const auto& [group, programs] : members) {
    const auto [load, number] = loads.extract(loads.begin()).value();
    loads.emplace(load + programs.size(), number);
    if (number == shard.number) kept.insert(programs.begin(), programs.end());
  }
  return kept;
}

/// Two builds have the same digest only if their shards of one number are the same.
std::string digest_of_build(const BundlePlan& plan, Shard shard) {
  Hasher hasher;
  hasher.add(static_cast<std::int64_t>(shard.count));
  for (const auto& [entry, programs, weights] : plan.entries) {
    hasher.add(entry.guard).add(entry.source).add(entry.recipe);
    for (const std::string& program : programs) hasher.add(program);
  }
  return hasher.digest();
}

}  // namespace

Shard Shard::parse(std::string_view text) {
  const std::size_t slash = std::min(text.find('/'), text.size());
  const auto number = parse_integer(trim(text.substr(0, slash)));
  const auto count = parse_integer(trim(text.substr(std::min(slash + 1, text.size()))));
  if (!number || !count || *number < 1 || *number > *count) {
    fail("a shard is I/N with I from 1 to N, such as 2/4, and not '{}'", text);
  }
  return {static_cast<std::size_t>(*number), static_cast<std::size_t>(*count)};
}

std::optional<ShardRecord> keep_shard(BundlePlan& plan, Shard shard) {
  if (shard.number < 1 || shard.number > shard.count) {
    fail("a shard is I/N with I from 1 to N, and not {}/{}", shard.number, shard.count);
  }
  if (shard.count == 1) return std::nullopt;
  ShardRecord record{.number = static_cast<std::int64_t>(shard.number),
                     .count = static_cast<std::int64_t>(shard.count),
                     .build = digest_of_build(plan, shard)};
  const std::set<std::string> kept = programs_of_shard(plan, shard);
  std::erase_if(plan.jobs, [&](const auto& job) { return !kept.contains(job.first); });
  std::erase_if(plan.entries, [&](const BundlePlan::PendingEntry& entry) {
    return entry.programs.empty() ? shard.number != 1 : !kept.contains(entry.programs.front());
  });
  return record;
}

}  // namespace kernary
