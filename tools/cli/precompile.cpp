#include <atomic>
#include <set>
#include <thread>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/store/bundle_writer.h"
#include "runtime/backends/cpu/cores.h"
#include "runtime/jit/builder.h"
#include "tools/cli/bundle_plan.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/progress.h"
#include "tools/cli/shard.h"

namespace kernary::cli {
namespace {

namespace fs = std::filesystem;

Manifest manifest_with_options(const Common& common, const PrecompileOptions& options) {
  Manifest manifest = read_manifest(options.manifest);
  if (manifest.calls.empty()) fail("{} has no calls", options.manifest.string());
  if (!options.targets.empty()) manifest.targets.clear();
  for (const std::string& name : options.targets) manifest.targets.push_back(Target::parse(name));
  if (manifest.targets.empty()) manifest.targets.push_back(Target::native());
  for (const std::string& field : options.ignore) manifest.ignored.add(field);
  std::ranges::copy(common.cache.kernels, std::back_inserter(manifest.kernels));
  return manifest;
}

struct Outcome {
  const BundlePlan::Job* job;
  std::shared_ptr<const Artifact> artifact;
  std::string error;
};

void build_all(std::vector<Outcome>& outcomes, Builder& builder, std::size_t threads) {
  Progress progress(outcomes.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < outcomes.size(); i = next++) {
      Outcome& outcome = outcomes[i];
      try {
        outcome.artifact =
            builder.build(outcome.job->program, outcome.job->wanted_by.front()->text);
      } catch (const std::exception& error) {
        outcome.error = error.what();
      }
      progress.advance();
    }
  };
  std::vector<std::jthread> helpers;
  while (helpers.size() + 1 < std::min(threads, outcomes.size())) helpers.emplace_back(work);
  work();
}

/// One report for each distinct message, with every call that it stops.
void report_failures(const std::vector<Outcome>& outcomes, const Manifest& manifest,
                     Problems& problems) {
  std::map<std::string, std::set<const Manifest::Item*>> stopped;
  for (const Outcome& outcome : outcomes) {
    const auto& items = outcome.job->wanted_by;
    if (!outcome.artifact) stopped[outcome.error].insert(items.begin(), items.end());
  }
  for (const auto& [error, items] : stopped) {
    std::string text = error;
    for (const Manifest::Item* item : items) {
      text += fmt::format("\n  for {}: {}", manifest.place(*item), item->text);
    }
    problems.add(manifest.place(**items.begin()), text);
  }
}

/// Every file and folder whose change can change the bundle.
std::set<fs::path> inputs_of(const Manifest& manifest, const OpsByName& ops) {
  std::set<fs::path> inputs(manifest.kernels.begin(), manifest.kernels.end());
  inputs.insert(manifest.path);
  for (const auto& [name, op] : ops.used()) {
    if (op.is_built_in()) continue;
    for (const Sources::File& file : op.sources()->files()) inputs.insert(file.real_path);
  }
  return inputs;
}

std::string in_make_syntax(const fs::path& path) {
  const std::string plain = fs::weakly_canonical(fs::absolute(path));
  // Make, Ninja and CMake have no escape for these on which they agree.
  if (plain.find_first_of("\n\r\t\\") != std::string::npos) {
    fail("a depfile cannot hold the path {}; rename it", printable(plain));
  }
  std::string escaped;
  for (const char c : plain) {
    if (c == ' ' || c == '#' || c == '$') escaped += c == '$' ? '$' : '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace

Exit precompile(const Common& common, const PrecompileOptions& options) {
  const Shard shard(options.shard.value_or("1/1"));
  const std::optional<SecretKey> signer = SecretKey::from_options(common.cache.sign);
  const auto remote =
      Remote::from_options(common.cache.remote, Trust::from_options(common.cache.trust), signer);
  refuse_to_overwrite(common.cache.sign, options.output);
  const Manifest manifest = manifest_with_options(common, options);
  static_cast<void>(Replacement(options.output));  // An output that cannot be written fails early.
  OpsByName ops(Catalog(manifest.kernels, {}));
  Problems problems;
  BundlePlan plan = plan_bundle(manifest, ops, problems);
  shard.narrow(plan);
  const std::set<fs::path> inputs = inputs_of(manifest, ops);
  for (const fs::path& input : inputs) refuse_to_overwrite(input, options.output);

  std::vector<Outcome> outcomes;
  for (const auto& [digest, job] : plan.jobs) {
    // Once the build has failed, only a user's kernel can add to the report.
    if (!problems.any() || !ops[job.program.op].is_built_in()) outcomes.push_back({&job, {}, {}});
  }
  Driver driver;
  LocalCache cache(common.cache.dir, common.cache.cache_size);
  Builder builder(driver, cache, {}, remote.get(), common.cache.log);
  build_all(outcomes, builder, options.jobs > 0 ? options.jobs : cpu::allowed_cores());
  report_failures(outcomes, manifest, problems);
  problems.throw_if_any();

  BundleContents contents;
  std::map<std::string_view, const Artifact*> by_program;
  for (const auto& [name, op] : ops.used()) contents.ops.emplace(name, op.record());
  for (const Outcome& outcome : outcomes) {
    if (remote) remote->upload(outcome.artifact);
    contents.artifacts.emplace(outcome.artifact->key, *outcome.artifact);
    by_program.emplace(outcome.artifact->program, outcome.artifact.get());
  }
  contents.entries.reserve(plan.entries.size());
  for (auto& [entry, program] : plan.entries) {
    if (!program.empty()) attach(entry, *by_program.at(program));
    contents.entries.push_back(std::move(entry));
  }
  if (!options.depfile.empty()) {
    replace_file(options.depfile, fmt::format("{}: {}\n", in_make_syntax(options.output),
                                              join(inputs, " ", in_make_syntax)));
  }
  const BundleSize size = write_bundle(options.output, std::move(contents), signer);

  if (common.json) {
    say_json({{"entries", size.entries},
              {"artifacts", size.artifacts},
              {"compiles", builder.compiles()}});
  } else {
    say(fmt::format("{}: {}, {} ({} compiled)", options.output.string(),
                    counted(size.entries, "entry", "entries"),
                    counted(size.artifacts, "artifact", "artifacts"), builder.compiles()));
  }
  return Exit::yes;
}

}  // namespace kernary::cli
