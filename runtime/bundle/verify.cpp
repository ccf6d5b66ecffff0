#include <kernary/bundle.h>

#include <algorithm>
#include <set>

#include "cache/base/fork.h"
#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/bundle/damage.h"
#include "runtime/bundle/manifest.h"
#include "runtime/lookup/coverage.h"

namespace kernary {
namespace {

Verification::Uncovered as_uncovered(const std::string& call, const Coverage::Verdict& verdict) {
  Verification::Uncovered uncovered{call, describe(verdict), {}};
  for (const auto& [target, nearest] : verdict.gaps) {
    uncovered.gaps.push_back({target, nearest.guard, nearest.differences});
  }
  return uncovered;
}

}  // namespace

Verification verify_bundle(const std::filesystem::path& bundle, const CacheOptions& options) {
  const Trust trust = Trust::from_options(options.trust);
  const ForkShield shield;
  try {
    const auto store = Store::open_bundle(bundle, trust);
    auto [findings, signer] = find_damage(*store);
    Verification result{.damage = std::move(findings)};
    if (!result.ok()) return result;
    if (signer) result.signer = signer->text();
    result.targets = store->targets();
    std::ranges::sort(result.targets);
    if (const auto shard = store->shard()) {
      result.shard = {static_cast<std::size_t>(shard->number),
                      static_cast<std::size_t>(shard->count)};
    }
    return result;
  } catch (const sqlite::Failure& failure) {
    if (failure.cause() != sqlite::Failure::Cause::corrupt) throw;
    return {.damage = {failure.what()}};
  } catch (const Untrusted& refusal) {
    return {.damage = {refusal.what()}, .is_trusted = false};
  }
}

Verification verify_bundle(const std::filesystem::path& bundle, const Manifest& covers,
                           const CacheOptions& options) {
  Verification result = verify_bundle(bundle, options);
  if (!result.ok()) return result;
  if (covers.calls.empty()) fail("{} has no calls, so it would prove nothing", covers.name);
  const ForkShield shield;
  Coverage coverage({&bundle, 1}, options.kernels);
  Problems problems;
  std::set<std::string> seen;
  for (const Manifest::Item& item : covers.calls) {
    {
      const ForkWindow window;
      throw_if_interrupted();
    }
    try {
      const Coverage::Verdict verdict = coverage.check(parse_guard(item.text));
      if (seen.insert(verdict.call).second && !verdict.gaps.empty()) {
        result.uncovered.push_back(as_uncovered(item.text, verdict));
      }
    } catch (const Error& error) {
      problems.add(location_of(covers, item), error.code(), error.what());
    }
  }
  problems.throw_if_any();
  result.checked = seen.size();
  result.unused = coverage.unused();
  return result;
}

}  // namespace kernary
