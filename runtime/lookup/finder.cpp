#include "runtime/lookup/finder.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "cache/base/text.h"
#include "cache/remote/remote.h"

namespace kernary {
namespace {

/// Entries that may be near a call: those with its sizes, then some with its dtypes, then any.
std::vector<Entry> sample(Store& store, const Call& call, std::int64_t limit) {
  const GuardKey key = key_of(call.guard());
  std::vector<Entry> entries = store.entries_sized(call.guard().op, key.bucket, 16 * limit);
  std::ranges::move(store.entries_like(key.signature, limit), std::back_inserter(entries));
  if (entries.empty() || limit > 16) {
    std::ranges::move(store.entries_of(call.guard().op, limit), std::back_inserter(entries));
  }
  return entries;
}

/// How far the call's sizes are from any that the guard takes.
double size_distance(const Guard& guard, const Call& call) {
  double total = 0;
  for_each_tensor(guard, [&](const std::string& name, const TensorPattern& expected) {
    const auto* actual = call.guard()[name].as<TensorPattern>();
    if (actual == nullptr || actual->sizes.size() != expected.sizes.size()) return;
    for (std::size_t dim = 0; dim < expected.sizes.size(); ++dim) {
      const Product& wanted = expected.sizes[dim];
      const std::int64_t size = actual->sizes[dim].factor();
      std::int64_t closest = wanted.factor();
      if (!wanted.is_number()) {
        const Constraint* range = guard.constraint_on(wanted.symbols().front());
        closest = range != nullptr ? std::clamp(size, range->min, range->max) : size;
      }
      total += std::abs(static_cast<double>(size - closest));
    }
  });
  return total;
}

int weight(const std::vector<Difference>& differences) {
  const bool sizes_differ = std::ranges::count(differences, Field::sizes, &Difference::field) != 0;
  int total = 0;
  for (const Difference& difference : differences) {
    if (difference.field == Field::strides && sizes_differ) continue;  // They follow the sizes.
    // A guard that matches is the nearest, whatever is wrong with the code behind it.
    total += difference.field >= Field::target ? 1 : difference.field == Field::rank ? 12 : 4;
  }
  return total;
}

std::vector<Difference> all_differences(const Candidate& candidate, const Call& call,
                                        const EntryRules& rules) {
  std::vector<Difference> found;
  if (!candidate.guard().arguments.empty()) found = differences(candidate.guard(), call);
  if (const auto& stale = candidate.stale_source()) found.push_back(*stale);
  if (device_type_of(candidate.guard()) == device_type_of(call.guard())) {
    std::ranges::move(rules.mismatches(candidate, call), std::back_inserter(found));
  }
  if (found.empty()) {
    found.push_back({"", Field::compiler, "a damaged or newer recipe or artifact", "this release"});
  }
  return found;
}

}  // namespace

Finder::Finder(OpDefinition op, std::span<const std::unique_ptr<Store>> bundles, LocalCache* cache)
    : op_(std::move(op)), cache_(cache) {
  for (const auto& bundle : bundles) indexes_.emplace_back(*bundle, op_);
}

std::optional<Found> Finder::find(const Call& call, const EntryRules& rules, const Usable& usable) {
  const auto check = [&](Candidate& candidate) {
    return serves(candidate, call, rules) && usable(candidate);
  };
  std::optional<Found> best;
  const std::int64_t signature = signature_of(call.guard());
  for (BundleIndex& index : indexes_) index.search(call, signature, std::cref(check), best);
  if (best || cache_ == nullptr) return best;

  // Misses write only exact sizes, and other processes write too, so nothing here is kept.
  std::vector<Entry> entries =
      cache_->entries([&](Store& store) { return store.entries_at(key_of(call.guard())); });
  for (const auto& candidate : read_candidates(std::move(entries), op_, nullptr)) {
    auto symbols = match(candidate->guard(), call);
    if (symbols && check(*candidate)) return Found{candidate, std::move(*symbols)};
  }
  return std::nullopt;
}

Nearest Finder::nearest(const Call& call, const EntryRules& rules, Effort effort) {
  const std::int64_t limit = effort == Effort::thorough ? 256 : 2;
  Candidates candidates;
  const auto add = [&](const Candidates& more) {
    candidates.insert(candidates.end(), more.begin(), more.end());
  };
  for (BundleIndex& index : indexes_) {
    Store& bundle = index.bundle();
    add(index.filed_near(call));
    add(read_candidates(unless_damaged(bundle, [&] { return sample(bundle, call, limit); }), op_,
                        &bundle));
  }
  if (cache_ != nullptr) {
    add(read_candidates(cache_->entries([&](Store& store) { return sample(store, call, limit); }),
                        op_, nullptr));
  }

  Nearest best{"", "", {{"", Field::op, "", op_.name()}}};
  std::optional<std::tuple<int, double, int>> best_score;
  for (const auto& candidate : candidates) {
    std::vector<Difference> found = all_differences(*candidate, call, rules);
    // Of several targets that this machine lacks, the lowest is the nearest.
    const auto& target = candidate->target();
    const int level = !target                                       ? 0
                      : target->family() == Target::Family::aarch64 ? 5
                                                                    : target->level();
    const std::tuple score(weight(found), size_distance(candidate->guard(), call), level);
    if (best_score && score >= *best_score) continue;
    best_score = score;
    best = {candidate->entry().guard, origin(*candidate), std::move(found)};
  }
  return best;
}

std::string Finder::origin(const Candidate& candidate) const {
  if (candidate.remote != nullptr) return candidate.remote->name();
  return candidate.bundle() != nullptr ? candidate.bundle()->name() : cache_->file().string();
}

std::string describe(const Nearest& nearest) {
  std::string text;
  if (!nearest.guard.empty())
    text = fmt::format("\n  nearest: {}    ({})", nearest.guard, nearest.origin);
  std::vector<std::string_view> ignorable;
  for (const Difference& difference : nearest.differences) {
    text += "\n  " + to_string(difference);
    const std::string_view field = to_string(difference.field);
    const bool already_ignored = difference.expected.starts_with('*');
    if ((difference.field == Field::keys || difference.field == Field::requires_grad) &&
        !already_ignored && std::ranges::count(ignorable, field) == 0) {
      ignorable.push_back(field);
    }
  }
  const bool devices_differ =
      std::ranges::count(nearest.differences, Field::device, &Difference::field) != 0;
  if (!ignorable.empty() && !devices_differ) {
    text += fmt::format("\n  To accept any, put \"ignore\": [\"{}\"] in the manifest.",
                        fmt::join(ignorable, "\", \""));
  }
  return text;
}

}  // namespace kernary
