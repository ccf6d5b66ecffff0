#include <kernary/bundle.h>

#include <atomic>
#include <condition_variable>
#include <set>

#include "cache/base/environment.h"
#include "cache/base/files.h"
#include "cache/base/interruption.h"
#include "cache/base/start_thread.h"
#include "cache/base/text.h"
#include "cache/store/bundle_writer.h"
#include "cache/store/weights_file.h"
#include "runtime/backends/cpu/cores.h"
#include "runtime/bundle/bundle_plan.h"
#include "runtime/bundle/depfile.h"
#include "runtime/bundle/summary.h"
#include "runtime/jit/builder.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

void apply_options(const PrecompileOptions& options, Manifest& manifest) {
  if (manifest.calls.empty()) fail("{} has no calls", manifest.name);
  if (options.jobs < 0) fail("jobs must be 0 or more, not {}", options.jobs);
  override_manifest(manifest, options.targets, options.cache.kernels);
  std::ranges::copy(options.ignore, std::back_inserter(manifest.ignore));
}

/// Every file and folder whose change can change the bundle.
std::set<fs::path> inputs_of(const Manifest& manifest, const OpsByName& ops) {
  std::set<fs::path> inputs(manifest.kernels.begin(), manifest.kernels.end());
  if (!manifest.file.empty()) inputs.insert(manifest.file);
  if (fs::exists(tuning_file_of(manifest))) inputs.insert(tuning_file_of(manifest));
  for (const auto& [name, op] : ops.used()) inputs.merge(op.input_files());
  return inputs;
}

struct JobOutcome {
  const BundlePlan::Job* job;
  std::shared_ptr<const Artifact> artifact{};  ///< Null if it failed.
  std::string error{};
  ErrorCode code = ErrorCode::internal;
};

void build_one(JobOutcome& outcome, Builder& builder) {
  try {
    const ForkShield shield;
    outcome.artifact = builder.build(outcome.job->program, outcome.job->wanted_by.front()->text);
  } catch (const Error& error) {
    outcome.error = error.what();
    outcome.code = error.code();
  } catch (const std::exception& error) {
    outcome.error = error.what();
  }
}

/// Helper threads build, while the caller's thread reports progress and watches for an interrupt.
void build_all(std::vector<JobOutcome>& outcomes, Builder& builder, std::size_t threads,
               const PrecompileOptions& options) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::condition_variable finished;
  std::size_t done = 0;
  const auto work = [&](const std::stop_token& stop) {
    const InterruptOnStop interrupt(stop);
    for (std::size_t i = next++; i < outcomes.size() && !stop.stop_requested(); i = next++) {
      build_one(outcomes[i], builder);
      const std::scoped_lock lock(mutex);
      if (++done == outcomes.size()) finished.notify_one();
    }
  };
  const ForkWindow window;
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() < std::min(threads, outcomes.size()))
      helpers.push_back(start_thread(work));
    for (std::size_t reported = 0; true;) {
      if (options.progress) options.progress(reported, outcomes.size());
      if (reported == outcomes.size()) return;
      throw_if_interrupted();
      std::unique_lock lock(mutex);
      finished.wait_for(lock, interruption_delay, [&] { return done == outcomes.size(); });
      reported = done;
    }
  } catch (...) {
    for (std::jthread& helper : helpers) helper.request_stop();  // All, before any is joined.
    throw;
  }
}

/// One report for each distinct message, with every call that it stops.
void report_failures(const std::vector<JobOutcome>& outcomes, const Manifest& manifest,
                     Problems& problems) {
  std::map<std::pair<std::string, ErrorCode>, std::set<const Manifest::Item*>> stopped;
  for (const auto& [job, artifact, error, code] : outcomes) {
    if (!artifact) stopped[{error, code}].insert(job->wanted_by.begin(), job->wanted_by.end());
  }
  for (const auto& [failure, items] : stopped) {
    std::string text = failure.first;
    for (const Manifest::Item* item : items) {
      text += fmt::format("\n  for {}: {}", location_of(manifest, *item), item->text);
    }
    problems.add(location_of(manifest, **items.begin()), failure.second, text);
  }
}

BundleContents assemble(std::vector<BundlePlan::PendingEntry> entries, const OpsByName& ops,
                        const std::vector<JobOutcome>& outcomes, const fs::path& folder) {
  BundleContents contents;
  std::map<std::string_view, const Artifact*> by_program;
  for (const auto& [name, op] : ops.used()) contents.ops.emplace(name, op.record());
  for (const JobOutcome& outcome : outcomes) {
    contents.artifacts.emplace(outcome.artifact->key, *outcome.artifact);
    by_program.emplace(outcome.artifact->program, outcome.artifact.get());
  }
  contents.entries.reserve(entries.size());
  for (BundlePlan::PendingEntry& pending : entries) {
    for (const auto& program : pending.programs)
      pending.entry.add_artifact(*by_program.at(program));
    contents.entries.push_back(std::move(pending.entry));
    const PackedWeights* weights = pending.weights.get();
    if (weights == nullptr || contents.weights.contains(weights->key())) continue;
    const ForkWindow window;
    const auto pack = [weights](const ByteSink& sink) { weights->write(sink); };
    contents.weights.emplace(weights->key(), write_weights(folder, weights->key(), pack));
  }
  return contents;
}

}  // namespace

BundleSummary precompile(Manifest manifest, const fs::path& output,
                         const PrecompileOptions& options) {
  apply_options(options, manifest);
  const CacheOptions& settings = options.cache;
  const std::optional<SecretKey> signer = SecretKey::from_options(settings.sign);
  const Trust trust = Trust::from_options(settings.trust);
  const auto remote = Remote::from_options(settings.remote, trust, signer, settings.allow_unsigned);
  require_creatable(output);
  if (!options.depfile.empty()) require_creatable(options.depfile);

  OpsByName ops(Catalog(manifest.kernels, {}));
  Problems problems;
  BundlePlan plan = plan_bundle(manifest, ops, problems);
  const std::optional<ShardRecord> shard = keep_shard(plan, options.shard);
  const std::set<fs::path> inputs = inputs_of(manifest, ops);
  for (const fs::path& written : {output, options.depfile}) {
    refuse_to_overwrite(settings.sign, written);
    for (const fs::path& input : inputs) refuse_to_overwrite(input, written);
  }
  const std::string rule = options.depfile.empty() ? "" : depfile_rule(output, inputs);

  std::vector<JobOutcome> outcomes;
  for (const auto& [digest, job] : plan.jobs) {
    // Once the build has failed, only a user's kernel can add to the report.
    if (!problems.any() || !ops[job.program.op].is_built_in()) outcomes.push_back({&job});
  }
  const int jobs = options.jobs > 0 ? options.jobs : cpu::allowed_cores();
  const ForkShield shield;
  Driver driver([jobs] { return jobs; }, Driver::Destination::any_machine);
  LocalCache cache(settings.dir, settings.cache_size, trust.with(signer));
  Builder builder(driver, cache, {}, remote.get(), host_log(settings.log));
  build_all(outcomes, builder, jobs, options);
  report_failures(outcomes, manifest, problems);
  problems.throw_if_any();

  for (const JobOutcome& outcome : outcomes) {
    if (remote) remote->upload(outcome.artifact);
  }
  BundleContents contents =
      assemble(std::move(plan.entries), ops, outcomes, make_folder_for(output));
  contents.shard = shard;
  BundleSummary summary = write_and_summarize(output, std::move(contents), signer);
  summary.compiles = builder.compiles();
  if (!rule.empty()) {
    make_folder_for(options.depfile);
    replace_file(options.depfile, rule);
  }
  return summary;
}

}  // namespace kernary
