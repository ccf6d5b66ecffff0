#include <set>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/lookup/coverage.h"
#include "tools/cli/commands.h"
#include "tools/cli/manifest.h"
#include "tools/cli/output.h"
#include "tools/cli/stores.h"

namespace kernary::cli {
namespace {

struct Report {
  std::vector<std::string> damage;
  std::optional<std::string> signer;
  bool is_trusted = true;
  std::size_t checked = 0;
  std::vector<std::pair<std::string, Coverage::Verdict>> uncovered;  ///< With the call as written.
  std::vector<std::string> unused;

  [[nodiscard]] bool ok() const { return damage.empty() && uncovered.empty(); }
};

Report examine(const std::filesystem::path& path, const Trust& trust) {
  try {
    const auto bundle = Store::open_bundle(path, trust);
    Report report{.damage = find_damage(*bundle)};
    const auto signature = report.damage.empty() ? bundle->check_signature() : std::nullopt;
    if (signature) report.signer = signature->signer.text();
    return report;
  } catch (const sqlite::Failure& failure) {
    if (failure.cause() != sqlite::Failure::Cause::corrupt) throw;
    return {.damage = {failure.what()}};
  } catch (const Untrusted& refusal) {
    return {.damage = {refusal.what()}, .is_trusted = false};
  }
}

void check_coverage(const Common& common, const VerifyOptions& options, Report& report) {
  const Manifest calls = read_manifest(options.covers);
  if (calls.calls.empty())
    fail("{} has no calls, so it would prove nothing", options.covers.string());
  Coverage coverage({&options.bundle, 1}, common.cache.kernels);
  Problems problems;
  std::set<std::string> seen;
  for (const Manifest::Item& item : calls.calls) {
    try {
      Coverage::Verdict verdict = coverage.check(parse_guard(item.text));
      if (seen.insert(verdict.call).second && !verdict.gaps.empty()) {
        report.uncovered.emplace_back(item.text, std::move(verdict));
      }
    } catch (const Error& error) {
      problems.add(calls.place(item), error.what());
    }
  }
  problems.throw_if_any();
  report.checked = seen.size();
  report.unused = coverage.unused();
}

Json as_json(const Report& report) {
  Json uncovered = Json::array();
  Json gaps = Json::array();
  for (const auto& [call, verdict] : report.uncovered) {
    uncovered.push_back(call);
    for (const auto& [target, nearest] : verdict.gaps) {
      gaps.push_back({{"call", call},
                      {"target", target.empty() ? Json() : Json(target)},
                      {"guard", nearest.guard.empty() ? Json() : Json(nearest.guard)},
                      {"differences", json_of(nearest.differences)}});
    }
  }
  return {{"ok", report.ok()},
          {"uncovered", uncovered},
          {"gaps", gaps},
          {"unused", report.unused},
          {"damage", report.damage},
          {"signer", report.signer ? Json(*report.signer) : Json()}};
}

}  // namespace

Exit verify(const Common& common, const VerifyOptions& options) {
  Report report = examine(options.bundle, Trust::from_options(common.cache.trust));
  const bool checks_calls = !options.covers.empty() && report.damage.empty();
  if (checks_calls) check_coverage(common, options, report);
  if (common.json) {
    say_json(as_json(report));
  } else {
    for (const std::string& finding : report.damage) say(finding);
    for (const auto& [call, verdict] : report.uncovered) say(describe(verdict));
    for (const std::string& guard : report.unused) say("unused: " + guard);
    std::string verdict = report.damage.empty() ? "is intact" : "is damaged; build it again";
    if (!report.is_trusted) verdict = "is not trusted";
    if (report.signer) verdict += " and signed by " + *report.signer;
    if (checks_calls) {
      verdict += fmt::format(", and covers {} of {}", report.checked - report.uncovered.size(),
                             counted(report.checked, "call", "calls"));
    }
    say(fmt::format("{} {}", options.bundle.string(), verdict));
  }
  return report.ok() ? Exit::yes : Exit::no;
}

}  // namespace kernary::cli
