#include <kernary/bundle.h>

#include <map>

#include "cache/base/fork.h"
#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/bundle/generalization.h"
#include "runtime/bundle/manifest.h"

namespace kernary {
namespace {

Catalog catalog_from(const CacheOptions& options) {
  const ForkShield shield;
  return {options.kernels,
          Store::open_bundles(options.bundles, Trust::from_options(options.trust))};
}

}  // namespace

Generalization generalize(std::span<const Manifest> recordings, const CacheOptions& options) {
  if (recordings.empty()) fail("there are no recordings to generalize");
  OpsByName ops(catalog_from(options));
  std::map<std::string, Guard> distinct;
  Problems problems;
  for (const Manifest& recording : recordings) {
    for (const Manifest::Item& item : recording.calls) {
      throw_if_interrupted();
      try {
        Guard given = parse_guard(item.text);
        const OpDefinition& op = ops[given.op];
        const Call call = op.plan_call(std::move(given)).call;
        distinct.emplace(to_string(call.guard()), call.guard());
      } catch (const Error& error) {
        problems.add(location_of(recording, item), error.code(), error.what());
      }
    }
  }
  problems.throw_if_any();
  if (distinct.empty()) fail("{} has no calls", recordings.front().name);

  std::vector<Call> calls;
  calls.reserve(distinct.size());
  for (auto& [text, guard] : distinct) calls.emplace_back(std::move(guard));
  Manifest manifest{.kernels = options.kernels};
  for (const auto& [guard, remark] : generalize_calls(calls, ops)) {
    manifest.calls.push_back({to_string(guard), manifest.calls.size() + 1, remark});
  }
  return {std::move(manifest), calls.size()};
}

}  // namespace kernary
