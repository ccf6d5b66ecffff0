#include <kernary/bundle.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>

#include "cache/base/fork.h"
#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "cache/guard/match.h"
#include "cache/guard/notation.h"
#include "runtime/bundle/generalization.h"
#include "runtime/bundle/manifest.h"
#include "runtime/bundle/ops_by_name.h"

namespace kernary {
namespace {

Catalog catalog_from(const Manifest& manifest, const CacheOptions& options) {
  const ForkShield shield;
  return {manifest.kernels,
          Store::open_bundles(options.bundles, Trust::from_options(options.trust))};
}

/// Everything about a call but its sizes and strides.
std::string kind_of_call(Guard call) {
  for_each_tensor(call, [](const std::string&, TensorPattern& tensor) {
    std::ranges::fill(tensor.sizes, 1);
    std::ranges::fill(tensor.strides, 1);
  });
  return to_string(call);
}

/// A size of 0 or 1 hides whether its dimension is broadcast, and what its stride is.
std::size_t count_hidden_dims(const Guard& call) {
  std::size_t hidden = 0;
  for_each_tensor(call, [&](const std::string&, const TensorPattern& tensor) {
    const bool is_empty = std::ranges::count(tensor.sizes, Product(0)) != 0;
    hidden += is_empty ? tensor.sizes.size() : std::ranges::count(tensor.sizes, Product(1));
  });
  return hidden;
}

/// The guards for calls that differ only in sizes and strides.
class GuardsOfKind {
 public:
  void add(const OpDefinition& op, const Call& call) {
    // An op that fixes its sizes needs a guard for each call, and then a search would be quadratic.
    constexpr std::size_t most_searched = 256;
    const std::size_t free_strides = count_free_strides(call);
    for (Tally& tally : tallies_ | std::views::take(most_searched)) {
      // A guard with more free strides would match, but with a slower kernel.
      if (tally.free_strides <= free_strides && tally.count(call)) return;
    }
    for (GeneralGuard& made : generalize_call(op, call)) {
      const auto [place, is_new] = places_.try_emplace(to_string(made.guard), tallies_.size());
      if (is_new) tallies_.push_back({count_free_strides(made.guard), std::move(made)});
      tallies_[place->second].count(call);
    }
  }

  void append_to(Generalization& result) const {
    std::vector<Manifest::Item>& items = result.manifest.calls;
    for (const Tally& tally : tallies_) {
      const std::string guard = to_string(tally.general.guard);
      items.push_back({guard, items.size() + 1, tally.comment()});
      if (!tally.general.fixed.empty()) result.fixed.push_back({guard, tally.general.fixed});
    }
  }

 private:
  /// A guard, and what the calls that it stands for were like.
  struct Tally {
    std::size_t free_strides;
    GeneralGuard general;
    std::size_t calls = 0;
    std::map<std::string, std::pair<std::int64_t, std::int64_t>, std::less<>> ranges{};

    /// Counts the call if it matches.
    bool count(const Call& call) {
      const std::optional<Symbols> values = match(general.guard, call);
      if (!values) return false;
      ++calls;
      for (const std::string_view name : symbols_of(general.guard)) {
        if (is_wildcard(name)) continue;
        const std::int64_t value = *values->find(name);
        auto& [low, high] = ranges.try_emplace(std::string(name), value, value).first->second;
        low = std::min(low, value);
        high = std::max(high, value);
      }
      return true;
    }

    [[nodiscard]] std::string comment() const {
      std::string text = fmt::format("{} {}", calls, calls == 1 ? "call" : "calls");
      for (const auto& [name, range] : ranges) {
        text += range.first == range.second
                    ? fmt::format(", {}={}", name, range.first)
                    : fmt::format(", {} from {} to {}", name, range.first, range.second);
      }
      if (general.fixed.empty()) return text;
      return fmt::format("{}; fixed: {}", text, fmt::join(general.fixed, ", "));
    }
  };

  std::vector<Tally> tallies_;
  std::map<std::string, std::size_t> places_;  ///< In `tallies_`, by the guard's text.
};

/// The distinct calls, by their text.
std::map<std::string, Call> read_calls(std::span<const Manifest> recordings, OpsByName& ops) {
  std::map<std::string, Call> calls;
  Problems problems;
  for (const Manifest& recording : recordings) {
    for (const Manifest::Item& item : recording.calls) {
      throw_if_interrupted();
      try {
        Guard given = parse_guard(item.text);
        const OpDefinition& op = ops[given.op];
        Call call = op.plan_call(std::move(given)).call;
        std::string text = to_string(call.guard());
        calls.emplace(std::move(text), std::move(call));
      } catch (const Error& error) {
        problems.add(location_of(recording, item), error.code(), error.what());
      }
    }
  }
  problems.throw_if_any();
  return calls;
}

}  // namespace

Generalization generalize(std::span<const Manifest> recordings, const CacheOptions& options) {
  if (recordings.empty()) fail("there are no recordings to generalize");
  Generalization result{.manifest = {.kernels = options.kernels}};
  for (const Manifest& recording : recordings) {
    std::ranges::copy(recording.kernels, std::back_inserter(result.manifest.kernels));
  }
  OpsByName ops(catalog_from(result.manifest, options));
  const std::map<std::string, Call> calls = read_calls(recordings, ops);
  if (calls.empty()) fail("{} has no calls", recordings.front().name);

  // The calls that show the most come first, and their guards then match the others.
  std::map<std::string, std::multimap<std::size_t, const Call*>> kinds;
  for (const auto& [text, call] : calls) {
    kinds[kind_of_call(call.guard())].emplace(count_hidden_dims(call.guard()), &call);
  }
  result.calls = calls.size();
  for (const auto& [kind, alike] : kinds) {
    GuardsOfKind guards;
    for (const auto& [hidden, call] : alike) guards.add(ops[call->guard().op], *call);
    guards.append_to(result);
  }
  return result;
}

}  // namespace kernary
