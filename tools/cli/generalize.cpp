#include <set>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "tools/cli/commands.h"
#include "tools/cli/generalization.h"
#include "tools/cli/manifest.h"
#include "tools/cli/output.h"
#include "tools/cli/stores.h"

namespace kernary::cli {
namespace {

namespace fs = std::filesystem;

std::string as_text(const std::vector<Generalization>& guards) {
  return join(guards, "\n", [](const Generalization& each) {
    return to_string(each.guard) + (each.remark.empty() ? "" : "  # " + each.remark);
  });
}

Json as_json(const std::vector<Generalization>& guards, const Common& common,
             const fs::path& output) {
  Json manifest = Json::object();
  const fs::path folder = output.empty() ? fs::current_path() : fs::absolute(output).parent_path();
  for (const fs::path& kernels : common.cache.kernels) {
    const std::string path = fs::proximate(kernels, folder);
    if (!is_utf8(path)) fail("JSON cannot hold the path {}, which is not UTF-8", printable(path));
    manifest["kernels"].push_back(path);
  }
  for (const Generalization& each : guards) manifest["calls"].push_back(to_string(each.guard));
  return manifest;
}

}  // namespace

Exit generalize(const Common& common, const CombineOptions& options) {
  OpsByName ops(Catalog(common.cache.kernels, open_bundles(common)));
  std::map<std::string, Guard> distinct;
  Problems problems;
  for (const fs::path& input : options.inputs) {
    refuse_to_overwrite(input, options.output);
    const Manifest recording = read_manifest(input);
    for (const Manifest::Item& item : recording.calls) {
      try {
        Guard given = parse_guard(item.text);
        const OpDefinition& op = ops[given.op];
        const Call call = op.plan_call(std::move(given)).call;
        distinct.emplace(to_string(call.guard()), call.guard());
      } catch (const Error& error) {
        problems.add(recording.place(item), error.what());
      }
    }
  }
  problems.throw_if_any();
  if (distinct.empty()) fail("{} has no calls", options.inputs.front().string());

  std::vector<Call> calls;
  calls.reserve(distinct.size());
  for (auto& [text, guard] : distinct) calls.emplace_back(std::move(guard));
  const std::vector<Generalization> guards = generalize_calls(calls, ops);
  if (!options.output.empty()) {
    const bool is_json = options.output.extension() == ".json";
    replace_file(
        options.output,
        (is_json ? as_json(guards, common, options.output).dump(2) : as_text(guards)) + "\n");
  }
  if (common.json) {
    say_json(as_json(guards, common, options.output));
  } else if (options.output.empty()) {
    say(as_text(guards));
  } else {
    say(fmt::format("{}: {} for {}", options.output.string(),
                    counted(guards.size(), "guard", "guards"),
                    counted(calls.size(), "call", "calls")));
  }
  return Exit::yes;
}

}  // namespace kernary::cli
