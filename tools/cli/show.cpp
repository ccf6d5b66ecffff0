#include <algorithm>
#include <map>
#include <set>

#include "cache/base/compression.h"
#include "cache/base/files.h"
#include "cache/base/hash.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/jit/engine.h"
#include "runtime/samples/npy.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/stores.h"

namespace kernary::cli {
namespace {

constexpr std::size_t most_guards_shown = 20;

/// What an entry does for one call.
struct Execution {
  Entry entry;
  bool is_graph;
  std::int64_t workspace_bytes;
  std::vector<Recipe::Launch> launches;  ///< Without those that this call skips.

  Execution(const OpDefinition& op, const Found& found)
      : entry(found.candidate->entry()),
        is_graph(op.overloads().front().form == Declaration::Form::graph),
        workspace_bytes(found.candidate->recipe()->workspace_bytes.evaluate(found.symbols)),
        launches(found.candidate->recipe()->launches) {
    std::erase_if(launches, [&](const Recipe::Launch& launch) {
      return launch.condition.evaluate(found.symbols) == 0;
    });
  }
};

/// From the bundles, for a machine of any kind.
std::optional<Execution> find_for_any_target(const Common& common, Guard given) {
  const Stores bundles = open_bundles(common);
  Finder finder(Catalog(common.cache.kernels, bundles).resolve(given.op), bundles);
  Binding binding = finder.op().bind(std::move(given));
  const Call call(std::move(binding.guard));
  const Lookup lookup(call, finder.op().overloads()[binding.overload].schema);
  for (const auto& bundle : bundles) {
    for (const std::string& target : bundle->targets()) {
      const auto found = finder.find(lookup, OneTarget(target), [](Candidate&) { return true; });
      if (found) return Execution(finder.op(), *found);
    }
  }
  return std::nullopt;
}

Execution find_execution(const Common& common, const std::string& text) {
  Guard call = parse_guard(text);
  fill_in_from_files(call);
  CacheOptions options = common.cache;
  // Whoever names a bundle is asking what it holds.
  if (!options.bundles.empty()) options.on_miss = OnMiss::error;
  Engine engine(std::move(options));
  try {
    const auto served = engine.serve(engine.op(call.op), call, Engine::WaitPolicy::wait).value();
    return {served.op.finder->op(), served.found};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::miss && error.code() != ErrorCode::device) throw;
    if (auto elsewhere = find_for_any_target(common, call)) return std::move(*elsewhere);
    throw;
  }
}

Artifact find_artifact(const Stores& stores, const std::string& prefix) {
  std::set<std::string> keys;
  for (const auto& store : stores) {
    for (std::string& key : store->artifact_keys(prefix)) keys.insert(std::move(key));
  }
  if (keys.empty()) {
    fail("no artifact starts with '{}'; `kernary ls` lists them, and --bundle says where to look",
         prefix);
  }
  if (keys.size() > 1) fail("{} artifacts start with '{}'; give more digits", keys.size(), prefix);
  for (const auto& store : stores) {
    auto artifact = store->artifact(*keys.begin());
    if (artifact && !artifact->damaged) return std::move(*artifact);
  }
  fail(ErrorCode::damaged, "the artifact {} is damaged", *keys.begin());
}

std::string disassembly_of(const Artifact& artifact) {
  try {
    return Driver()
        .compiler_for(Target::parse(artifact.target).device_type())
        .disassemble(artifact);
  } catch (const Error& error) {
    return fmt::format("(not available: {})\n", error.what());
  }
}

Json summary_of(const Artifact& artifact) {
  constexpr std::string_view separator = "; schedule: ";
  const std::size_t at = artifact.plan.rfind(separator);
  const bool has_schedule = at != std::string::npos;  // Those of format 1 have none.
  return {{"artifact", artifact.key},
          {"target", artifact.target},
          {"compiler", artifact.compiler},
          {"bytes", artifact.image.size()},
          {"plan", artifact.plan.substr(0, at)},
          {"schedule", has_schedule ? Json(artifact.plan.substr(at + separator.size())) : Json()}};
}

Json describe_artifact(const Stores& stores, const Artifact& artifact) {
  std::set<std::string> guards;
  for (const auto& store : stores) {
    store->for_each_entry([&](const Entry& entry) {
      if (!entry.damaged && std::ranges::count(entry.artifacts(), artifact.key) != 0) {
        guards.insert(entry.guard);
      }
    });
  }
  Json json = summary_of(artifact);
  json["guards"] = guards;
  json["source"] = decompressed(artifact.source);
  json["disassembly"] = disassembly_of(artifact);
  return json;
}

Json describe_graph(const Stores& stores, const Entry& entry) {
  Json json = {{"guards", {entry.guard}},
               {"target", entry.target},
               {"compiler", entry.compiler},
               {"groups", Json::array()}};
  for (const std::string& key : entry.artifacts()) {
    json["groups"].push_back(summary_of(find_artifact(stores, key)));
  }
  for (const auto& store : stores) {
    const std::optional<WeightsRecord> record = store->weights(entry.weights);
    if (!record || record->damaged) continue;
    json["weights"] = {{"file", store->weights_path(*record).string()}, {"bytes", record->bytes}};
    break;
  }
  return json;
}

void add_launches(const Execution& execution, Json& json) {
  const std::vector<std::string> keys = execution.entry.artifacts();
  json["workspace_bytes"] = execution.workspace_bytes;
  json["launches"] = Json::array();
  for (const Recipe::Launch& launch : execution.launches) {
    json["launches"].push_back(
        {{"artifact", keys.at(launch.artifact)}, {"function", launch.function}});
  }
}

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void print_field(std::string_view name, std::string_view text) {
  say(fmt::format("{:<9} {}", name, text));
}

void print_groups(const Json& json) {
  std::map<std::string, std::string> names;
  say("\nFused groups:");
  for (const Json& group : json["groups"]) {
    const std::string plan = text_of(group["plan"]);
    names[text_of(group["artifact"])] = plan.substr(0, plan.find_first_of(" :(,"));
    say(fmt::format("  {}  {}\n{:16}schedule: {}", abbreviated(text_of(group["artifact"])), plan,
                    "", text_of(group["schedule"])));
  }
  say("\nLaunches:");
  for (std::size_t number = 0; const Json& launch : json["launches"]) {
    const std::string key = text_of(launch["artifact"]);
    say(fmt::format("  {:>4}  {}  {}", number++, abbreviated(key), names.at(key)));
  }
  say("\n`kernary show KEY` prints a group's source and disassembly.");
}

void print(const Json& json) {
  for (const char* name : {"artifact", "target", "compiler", "bytes", "plan", "schedule"}) {
    if (json.contains(name) && !json[name].is_null()) print_field(name, text_of(json[name]));
  }
  const Json& guards = json["guards"];
  for (std::size_t i = 0; i < std::min(guards.size(), most_guards_shown); ++i) {
    print_field("guard", text_of(guards[i]));
  }
  if (guards.size() > most_guards_shown) {
    print_field("", fmt::format("and {} more", guards.size() - most_guards_shown));
  }
  if (json.contains("weights")) {
    print_field("weights", fmt::format("{} ({} bytes)", text_of(json["weights"]["file"]),
                                       text_of(json["weights"]["bytes"])));
  }
  if (json.contains("launches")) {
    print_field("launches", std::to_string(json["launches"].size()));
    print_field("workspace", text_of(json["workspace_bytes"]) + " bytes");
  }
  if (json.contains("groups")) return print_groups(json);
  say(fmt::format("\nGenerated source:\n{}\nDisassembly:\n{}", text_of(json["source"]),
                  text_of(json["disassembly"])));
}

}  // namespace

Exit show(const Common& common, const ShowOptions& options) {
  std::optional<Execution> execution;
  if (options.what.find('(') != std::string::npos) execution = find_execution(common, options.what);
  const std::vector keys = execution ? execution->entry.artifacts() : std::vector{options.what};
  if (keys.empty()) {
    fail("this call launches nothing, so it has no artifact");
  }
  Stores stores = open_bundles(common);
  add_writable_cache(common, stores);
  if (!options.output.empty()) {
    if (keys.size() != 1) {
      fail("this call has {} artifacts; without -o, `show` lists their keys", keys.size());
    }
    for (const auto& store : stores) refuse_to_overwrite(store->name(), options.output);
    replace_file(options.output, find_artifact(stores, keys.front()).image);
    if (!common.json) return Exit::yes;
  }
  Json json = execution && execution->is_graph
                  ? describe_graph(stores, execution->entry)
                  : describe_artifact(stores, find_artifact(stores, keys.front()));
  if (execution) add_launches(*execution, json);
  if (common.json) {
    say_json(json);
  } else {
    print(json);
  }
  return Exit::yes;
}

}  // namespace kernary::cli
