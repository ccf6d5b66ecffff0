// The commands that stand for the functions of <kernary/bundle.h>.

#include <kernary/bundle.h>
#include <unistd.h>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/types/target.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/progress.h"

namespace kernary::cli {
namespace {

namespace fs = std::filesystem;

Manifest manifest_from(const fs::path& path) {
  if (path != "-") return read_manifest(path);
  return parse_manifest(TextReader(STDIN_FILENO, "standard input").read_all(limits::file_bytes),
                        path);
}

void print_targets(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (const auto target = Target::find(name)) {
      say(fmt::format("  {} serves {}", name, target->machines()));
    }
  }
}

void report_bundle(const Common& common, const fs::path& path, const BundleSummary& summary,
                   bool with_compiles) {
  if (common.json) {
    Json json = {{"entries", summary.entries}, {"artifacts", summary.artifacts}};
    if (with_compiles) json["compiles"] = summary.compiles;
    json["targets"] = summary.targets;
    json["weights"] = Json::array();
    for (const fs::path& weights : summary.weights) json["weights"].push_back(weights.string());
    return say_json(json);
  }
  say(fmt::format("{}: {}, {}{}", path.string(), counted(summary.entries, "entry", "entries"),
                  counted(summary.artifacts, "artifact", "artifacts"),
                  with_compiles ? fmt::format(" ({} compiled)", summary.compiles) : ""));
  print_targets(summary.targets);
  for (const fs::path& weights : summary.weights) {
    say(weights.string() + ": its weights; ship them in the same folder");
  }
}

std::string text_of(Shard shard) { return fmt::format("{}/{}", shard.number, shard.count); }

Json json_of_verification(const Verification& result) {
  Json uncovered = Json::array();
  Json gaps = Json::array();
  for (const Verification::Uncovered& each : result.uncovered) {
    uncovered.push_back(each.call);
    for (const auto& [target, guard, differences] : each.gaps) {
      gaps.push_back({{"call", each.call},
                      {"target", target.empty() ? Json() : Json(target)},
                      {"guard", guard.empty() ? Json() : Json(guard)},
                      {"differences", json_of(differences)}});
    }
  }
  return {{"ok", result.ok()},
          {"uncovered", uncovered},
          {"gaps", gaps},
          {"unused", result.unused},
          {"damage", result.damage},
          {"signer", result.signer ? Json(*result.signer) : Json()},
          {"targets", result.targets},
          {"shard", result.shard ? Json(text_of(*result.shard)) : Json()}};
}

void print_verification(const fs::path& bundle, const Verification& result) {
  for (const std::string& finding : result.damage) say(finding);
  for (const Verification::Uncovered& each : result.uncovered) say(each.message);
  for (const std::string& guard : result.unused) say("unused: " + guard);
  std::string verdict = result.damage.empty() ? "is intact" : "is damaged or incomplete";
  if (!result.is_trusted) verdict = "is not trusted";
  if (result.signer) verdict += " and signed by " + *result.signer;
  if (result.checked != 0) {
    verdict += fmt::format(", and covers {} of {}", result.checked - result.uncovered.size(),
                           counted(result.checked, "call", "calls"));
  }
  say(fmt::format("{} {}", bundle.string(), verdict));
  print_targets(result.targets);
  if (result.shard) say(fmt::format("  It is only the shard {}.", text_of(*result.shard)));
}

Json json_of_outcome(const TunedCall& outcome) {
  if (!outcome.skipped.empty()) return {{"call", outcome.call}, {"skipped", outcome.skipped}};
  return {{"call", outcome.call},
          {"target", outcome.target},
          {"schedule", outcome.schedule},
          {"speed", outcome.speed},
          {"wrong", outcome.wrong}};
}

void print_outcome(const TunedCall& outcome) {
  say(outcome.call);
  if (!outcome.skipped.empty()) return say("  skipped: " + outcome.skipped);
  say(outcome.speed == 1 ? fmt::format("  {}: {} stays", outcome.target, outcome.schedule)
                         : fmt::format("  {}: {} is {:.2f} times as fast", outcome.target,
                                       outcome.schedule, outcome.speed));
  for (const std::string& schedule : outcome.wrong) {
    say(fmt::format("  {} gives other results than the usual schedule, so it is left out",
                    schedule));
  }
}

}  // namespace

Exit build_bundle(const Common& common, const BuildOptions& options) {
  PrecompileOptions settings = options.precompile;
  settings.cache = common.cache;
  if (options.shard) settings.shard = Shard::parse(*options.shard);
  const BundleSummary summary = [&] {
    ProgressBar bar;
    settings.progress = [&](std::size_t done, std::size_t total) { bar.draw(done, total); };
    return precompile(manifest_from(options.manifest), options.output, settings);
  }();
  report_bundle(common, options.output, summary, true);
  return Exit::yes;
}

Exit tune_manifest(const Common& common, const TuningOptions& options) {
  Json calls = Json::array();
  bool is_sound = true;
  TuneOptions settings{.targets = options.targets, .cache = common.cache};
  if (!options.examples.empty()) settings.examples = manifest_from(options.examples);
  settings.report = [&](const TunedCall& outcome) {
    is_sound = is_sound && outcome.wrong.empty();
    calls.push_back(json_of_outcome(outcome));
    if (!common.json) print_outcome(outcome);
  };
  const fs::path file = tune(manifest_from(options.manifest), settings);
  if (common.json) {
    say_json({{"file", file.string()}, {"calls", calls}});
  } else {
    say(file.string() + ": the choices, which precompile reads");
  }
  return is_sound ? Exit::yes : Exit::no;
}

Exit generalize_recordings(const Common& common, const CombineOptions& options) {
  std::vector<Manifest> recordings;
  for (const fs::path& input : options.inputs) {
    refuse_to_overwrite(input, options.output);
    recordings.push_back(manifest_from(input));
  }
  const auto [manifest, calls, fixed] = generalize(recordings, common.cache);
  const fs::path folder = options.output.parent_path() / ".";
  if (!options.output.empty()) {
    const bool is_json = options.output.extension() == ".json";
    replace_file(options.output,
                 (is_json ? to_json(manifest, folder) : to_text(manifest, folder)) + "\n");
  }
  if (common.json) {
    say_json(Json::parse(to_json(manifest, folder)));
  } else if (options.output.empty()) {
    say(to_text(manifest));
  } else {
    say(fmt::format("{}: {} for {}", options.output.string(),
                    counted(manifest.calls.size(), "guard", "guards"),
                    counted(calls, "call", "calls")));
    for (const auto& [guard, sizes] : fixed) {
      say(fmt::format("fixed in {}\n  {}", guard, fmt::join(sizes, "\n  ")));
    }
  }
  return Exit::yes;
}

Exit merge(const Common& common, const CombineOptions& options) {
  report_bundle(common, options.output, merge_bundles(options.inputs, options.output, common.cache),
                false);
  return Exit::yes;
}

Exit verify(const Common& common, const VerifyOptions& options) {
  const Verification result =
      options.covers.empty()
          ? verify_bundle(options.bundle, common.cache)
          : verify_bundle(options.bundle, manifest_from(options.covers), common.cache);
  if (common.json) {
    say_json(json_of_verification(result));
  } else {
    print_verification(options.bundle, result);
  }
  return result.ok() ? Exit::yes : Exit::no;
}

}  // namespace kernary::cli
