#include <set>

#include "cache/base/compression.h"
#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/jit/engine.h"
#include "tools/cli/commands.h"
#include "tools/cli/npy.h"
#include "tools/cli/output.h"
#include "tools/cli/stores.h"

namespace kernary::cli {
namespace {

constexpr std::size_t most_guards_shown = 20;

std::string artifact_serving(const Common& common, const std::string& text) {
  Guard call = parse_guard(text);
  fill_in_from_files(call);
  CacheOptions options = common.cache;
  options.on_miss = OnMiss::error;
  Engine engine(std::move(options));
  OpSlot& op = engine.op(call.op);
  std::string key = engine.serve(op, std::move(call), Engine::WaitPolicy::wait)
                        .value()
                        .found.candidate->entry()
                        .artifact;
  if (key.empty()) fail("a call on the meta device has no artifact");
  return key;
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
  fail("the artifact {} is damaged", *keys.begin());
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

}  // namespace

Exit show(const Common& common, const ShowOptions& options) {
  const bool is_call = options.what.find('(') != std::string::npos;
  const std::string prefix = is_call ? artifact_serving(common, options.what) : options.what;
  Stores stores = open_bundles(common);
  add_writable_cache(common, stores);
  const Artifact artifact = find_artifact(stores, prefix);
  if (!options.output.empty()) {
    for (const auto& store : stores) refuse_to_overwrite(store->name(), options.output);
    replace_file(options.output, artifact.image);
    if (!common.json) return Exit::yes;
  }

  std::set<std::string> guards;
  for (const auto& store : stores) {
    store->for_each_entry([&](const Entry& entry) {
      if (!entry.damaged && entry.artifact == artifact.key) guards.insert(entry.guard);
    });
  }
  if (common.json) {
    say_json({{"artifact", artifact.key},
              {"target", artifact.target},
              {"compiler", artifact.compiler},
              {"bytes", artifact.image.size()},
              {"guards", guards},
              {"plan", artifact.plan},
              {"source", decompressed(artifact.source)},
              {"disassembly", disassembly_of(artifact)}});
    return Exit::yes;
  }
  say(fmt::format("artifact  {}\ntarget    {}\ncompiler  {}\nbytes     {}\nplan      {}",
                  artifact.key, artifact.target, artifact.compiler, artifact.image.size(),
                  artifact.plan));
  for (std::size_t shown = 0; const std::string& guard : guards) {
    if (shown++ < most_guards_shown) say("guard     " + guard);
  }
  if (guards.size() > most_guards_shown) {
    say(fmt::format("          and {} more", guards.size() - most_guards_shown));
  }
  say(fmt::format("\nGenerated source:\n{}\nDisassembly:\n{}", decompressed(artifact.source),
                  disassembly_of(artifact)));
  return Exit::yes;
}

}  // namespace kernary::cli
