#include <kernary/bundle.h>

#include <algorithm>
#include <set>

#include "cache/base/environment.h"
#include "cache/base/files.h"
#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/schedule/tuning.h"
#include "runtime/backends/cpu/cores.h"
#include "runtime/bundle/manifest.h"
#include "runtime/bundle/ops_by_name.h"
#include "runtime/bundle/trial.h"
#include "runtime/samples/npy.h"

namespace kernary {
namespace {

/// A smaller gain may be noise.
constexpr double least_gain = 1.05;

class Tuner {
 public:
  Tuner(const Manifest& manifest, const TuneOptions& options, const TrialParts& parts)
      : options_(options),
        parts_(parts),
        ops_(Catalog(manifest.kernels, {})),
        targets_(manifest.targets),
        tuning_(read_tuning(manifest)) {
    for (const std::string& field : manifest.ignore) ignored_.add(field);
    for (const Manifest::Item& item : options.examples.calls) {
      at(options.examples, item, [&] { examples_.push_back(example_of(item.text)); });
    }
    for (const Manifest::Item& item : manifest.calls) at(manifest, item, [&] { tune(item.text); });
  }

  [[nodiscard]] const Tuning& tuning() const { return tuning_; }

 private:
  static void at(const Manifest& manifest, const Manifest::Item& item, const auto& step) {
    try {
      step();
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      fail_within(location_of(manifest, item), error);
    }
  }

  ExampleCall example_of(const std::string& text) {
    ExampleCall example{parse_guard(text)};
    example.resolved = example.written;
    fill_in_from_files(example.resolved);
    example.binding = ops_[example.written.op].bind(example.resolved);
    example.binding.guard = Call(std::move(example.binding.guard)).release();
    return example;
  }

  /// Those of the manifest's that this machine can run.
  [[nodiscard]] std::vector<Target> targets_for(Device device) const {
    std::vector<Target> runnable;
    for (const std::string& name : targets_) {
      const Target target = Target::parse(name);
      if (target.device_type() != device.type || std::ranges::count(runnable, target) != 0)
        continue;
      const Target own =
          device.type == DeviceType::cuda ? cuda::gpu(device).target() : Target::host();
      if (own.can_run(target)) runnable.push_back(target);
    }
    return runnable;
  }

  void tune(const std::string& text) {
    Guard given = parse_guard(text);
    ignored_.apply_to(given);
    const OpDefinition& op = ops_[given.op];
    const Binding wanted = op.bind(std::move(given));
    const Plan plan = make_plan(op.overloads()[wanted.overload], wanted.guard);
    std::vector<const ExampleCall*> examples;
    for (const ExampleCall& example : examples_) {
      if (match(wanted.guard, Call(example.binding.guard))) examples.push_back(&example);
    }
    std::optional<ExampleCall> itself;
    if (examples.empty() && !has_symbols(parse_guard(text))) {
      examples.push_back(&itself.emplace(example_of(text)));
    }
    if (examples.empty()) return skip(text, "it has symbols, and no example call matches it");
    std::vector<Target> targets;
    try {
      targets = targets_for(device_of(examples.front()->binding.guard));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::device) throw;
      return skip(text, error.what());
    }
    if (targets.empty()) return skip(text, "this machine runs none of its targets");
    const Tuning earlier = tuning_;
    try {
      for (const Target& target : targets) tune_on(target, op, wanted.guard, plan, examples);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::bad_data) throw;
      tuning_ = earlier;
      skip(text, error.what());
    }
  }

  /// One call at a time, with the earlier choices in place.
  void tune_on(const Target& target, const OpDefinition& op, const Guard& guard, const Plan& plan,
               const std::vector<const ExampleCall*>& examples) {
    const auto make_trial = [&] {
      return std::make_unique<Trial>(
          parts_, guard, tuned_variants(op, guard, plan, target, tuning_).front(), examples);
    };
    auto calls = tunable_calls(guard, plan, target);
    std::erase_if(
        calls, [&](const auto& each) { return !timed_.emplace(target.name(), each.first).second; });
    for (const auto& [call, candidates] : calls) tuning_.forget(target, call);
    for (const auto& [call, candidates] : calls) {
      const std::unique_ptr<Trial> usual = make_trial();
      TunedCall outcome{.call = call, .target = target.name()};
      const Schedule* fastest = nullptr;
      for (const Schedule& candidate : std::span(candidates).subspan(1)) {
        tuning_.choose(target, call, candidate);
        const std::unique_ptr<Trial> trial = make_trial();
        if (!trial->agrees_with(*usual)) {
          outcome.wrong.push_back(to_string(candidate));
        } else if (const double speed = trial->speed_beside(*usual);
                   speed > std::max(outcome.speed, least_gain) &&
                   trial->speed_beside(*usual) > least_gain) {
          outcome.speed = speed;
          fastest = &candidate;
        }
      }
      tuning_.forget(target, call);
      if (fastest != nullptr) tuning_.choose(target, call, *fastest);
      outcome.schedule = to_string(fastest != nullptr ? *fastest : candidates.front());
      if (options_.report) options_.report(outcome);
    }
  }

  void skip(const std::string& call, std::string why) const {
    if (options_.report) options_.report({.call = call, .skipped = std::move(why)});
  }

  const TuneOptions& options_;
  TrialParts parts_;
  OpsByName ops_;
  std::vector<std::string> targets_;
  IgnoredFields ignored_;
  std::vector<ExampleCall> examples_;
  std::set<std::pair<std::string, std::string>> timed_;  ///< Targets and calls.
  Tuning tuning_;
};

}  // namespace

std::filesystem::path tune(Manifest manifest, const TuneOptions& options) {
  if (manifest.file.empty()) fail("the choices go beside the manifest, so it must be a file");
  if (manifest.calls.empty()) fail("{} has no calls", manifest.name);
  std::filesystem::path output = tuning_file_of(manifest);
  refuse_to_overwrite(manifest.file, output);
  require_writable(output);
  const CacheOptions& settings = options.cache;
  override_manifest(manifest, options.targets, settings.kernels);

  const ForkShield shield;
  Driver driver(cpu::allowed_cores);
  LocalCache cache(settings.dir, settings.cache_size, Trust::from_options(settings.trust));
  Builder builder(driver, cache, {}, nullptr, host_log(settings.log));
  CodeLoader code;
  WeightsLoader weights(cache, {});
  const Host host(settings);
  replace_file(output, Tuner(manifest, options, {builder, code, weights, host}).tuning().text());
  return output;
}

}  // namespace kernary
