#include "runtime/jit/engine.h"

#include <set>

#include "cache/base/environment.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"

namespace kernary {
namespace {

std::vector<std::unique_ptr<Store>> open_bundles(const CacheOptions& options, const Trust& trust) {
  const bool none_given = options.bundles.empty() && options.embedded_bundles.empty();
  auto bundles = Store::open_bundles(none_given ? default_bundles() : options.bundles, trust);
  for (std::size_t i = 0; i < options.embedded_bundles.size(); ++i) {
    bundles.push_back(Store::open_bundle(fmt::format("embedded bundle {}", i + 1),
                                         options.embedded_bundles[i], trust));
  }
  return bundles;
}

Builder::Log choose_log(Builder::Log given) {
  if (!given) return logging_is_asked_for() ? print_diagnostic : Builder::Log();
  return [log = std::move(given)](std::string_view message) {
    const ForkWindow window;
    log(message);
  };
}

std::shared_ptr<Recorder> choose_recorder(const std::filesystem::path& given) {
  if (!given.empty()) return Recorder::open(given);
  const auto named = environment("KERNARY_RECORD");
  return named ? Recorder::open(*named) : nullptr;
}

[[noreturn]] void throw_miss(const Call& call, std::string_view state, Nearest nearest,
                             std::string_view remedy) {
  const std::string message =
      fmt::format("no kernel for {}, and {}{}\n  {}", to_string(call.guard()), state,
                  describe(nearest), remedy);
  throw MissError(message, std::move(nearest.guard), std::move(nearest.differences));
}

std::string_view remedy_for(const Nearest& nearest) {
  const Field field = nearest.differences.front().field;
  if (field == Field::target)
    return "Add this machine's target to the manifest, or allow compiling.";
  if (field > Field::target) return "Build the kernels again, or allow compiling.";
  return "Cover this call in the manifest, or allow compiling (--on-miss compile).";
}

}  // namespace

Engine::Engine(CacheOptions options, const ForkShield& /*shield*/)
    : host_(options),
      on_miss_(options.on_miss),
      log_(choose_log(std::move(options.log))),
      trust_(Trust::from_options(options.trust)),
      bundles_(open_bundles(options, trust_)),
      catalog_(options.kernels, bundles_),
      cache_(options.dir, options.cache_size),
      remote_(Remote::from_options(options.remote, trust_, SecretKey::from_options(options.sign))),
      builder_(driver_, cache_, reusable_bundles(), remote_.get(), log_),
      recorder_(choose_recorder(options.record)) {}

/// What is reused is uploaded, and a signer must not put its name to code that no key vouched for.
std::span<const std::unique_ptr<Store>> Engine::reusable_bundles() const {
  if (remote_ && remote_->signs() && !trust_.demands_signatures()) return {};
  return bundles_;
}

OpSlot& Engine::op(std::string_view name) {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  if (const auto known = ops_.find(name); known != ops_.end()) return known->second;
  const auto resolve = [this, name = std::string(name)] {
    return std::make_shared<Finder>(catalog_.resolve(name), bundles_, &cache_);
  };
  return ops_.try_emplace(std::string(name), resolve).first->second;
}

LaunchPlan Engine::Served::launch_plan(std::optional<std::size_t> stream_position) const {
  return {call, *found.candidate->recipe(), found.symbols, found.candidate->code, stream_position};
}

bool Engine::load(Candidate& candidate) {
  if (!candidate.target() || candidate.code != nullptr) return true;
  if (candidate.lacks_code) return false;
  const std::string& key = candidate.entry().artifact;
  Store* bundle = candidate.bundle();
  const Code* code = code_.load(key, [&] {
    if (bundle != nullptr) return unless_damaged(*bundle, [&] { return bundle->artifact(key); });
    return cache_.artifact(key);
  });
  // In the writable cache, another process may just have evicted it.
  if (code == nullptr && bundle != nullptr) warn_of_damage(bundle);
  candidate.code = code;
  candidate.lacks_code = code == nullptr;
  return code != nullptr;
}

bool Engine::download(Candidate& candidate) {
  const Entry& entry = candidate.entry();
  const std::optional<Artifact> artifact = remote_->artifact(entry.artifact);
  if (!artifact || artifact->target != entry.target) return false;
  candidate.code = code_.load(artifact->key, [&] { return *artifact; });
  cache_.insert(entry, &*artifact);
  if (log_) log_(fmt::format("fetched from {}: {}", remote_->name(), entry.guard));
  return true;
}

std::optional<Engine::Served> Engine::serve(OpSlot& op, Guard given, WaitPolicy wait_policy) {
  const ForkShield shield;
  const auto [id, finder] = op.current();
  Binding binding = finder->op().bind(std::move(given));
  Call call(std::move(binding.guard));
  // A missing GPU is an error that names its cause, and not a miss.
  const Device device = device_of(call.guard());
  if (device.type == DeviceType::cuda) {
    const ForkWindow window;  // Starting the driver takes seconds.
    cuda::gpu(device);
  }
  std::optional<Found> found =
      finder->find(call, machine_, [this](Candidate& candidate) { return load(candidate); });
  const Declaration& overload = finder->op().overloads()[binding.overload];
  if (found && found->candidate->bundle() == nullptr) cache_.note_use(found->candidate->entry());
  if (!found) {
    found = remote_search_.find(
        finder->op(), overload.schema, call,
        [this](Candidate& candidate) { return download(candidate); },
        wait_policy == WaitPolicy::none);
  }
  const bool was_hit = found.has_value();
  try {
    if (was_hit) {
      record(overload, call);
    } else {
      found = miss(finder, overload, call, wait_policy);
    }
  } catch (const CompileError&) {
    op.read_again_next_time();
    throw;
  }
  if (!found) return std::nullopt;
  binding.guard = std::move(call).release();
  return Served{{id, finder}, std::move(binding), std::move(*found), was_hit};
}

std::optional<Found> Engine::miss(const std::shared_ptr<Finder>& finder,
                                  const Declaration& overload, const Call& call,
                                  WaitPolicy wait_policy) {
  const OpDefinition& op = finder->op();
  const Plan plan = make_plan(overload, call.guard());
  record(overload, call);
  const bool is_thorough = log_ || (on_miss_ != OnMiss::compile && wait_policy != WaitPolicy::none);
  const Nearest nearest = note_miss(*finder, call, is_thorough);
  const auto refuse = [&](std::string_view state, std::string_view remedy) -> std::optional<Found> {
    if (wait_policy == WaitPolicy::none) return std::nullopt;
    throw_miss(call, state,
               is_thorough ? nearest : finder->nearest(call, machine_, Finder::Effort::thorough),
               remedy);
  };
  if (on_miss_ == OnMiss::error) return refuse("compiling is off", remedy_for(nearest));

  Guard guard = with_number_kinds(call.guard(), overload.schema);
  const Variant variant =
      builder_.choose(make_variants(op, plan, machine_.target_for(device_of(call.guard()))));
  const bool needs_a_compile =
      !variant.programs.empty() && !builder_.find_cached(variant.programs.front());
  if (needs_a_compile && !op.sources()) {
    return refuse("only a bundle knows this op",
                  "Cover this call in the manifest, or load the op's kernel file (--kernels).");
  }
  const bool waits = wait_policy == WaitPolicy::wait ||
                     (wait_policy == WaitPolicy::by_policy && on_miss_ == OnMiss::compile);
  if (!needs_a_compile || waits) return store(op, std::move(guard), variant);
  if (on_miss_ == OnMiss::background) {
    background_->start(variant.programs.front().digest, [this, finder, guard, variant] {
      const ForkShield shield;
      store(finder->op(), guard, variant);
    });
  }
  return refuse("it is being built", "Call again later, or ask Op::ready first.");
}

Nearest Engine::note_miss(Finder& finder, const Call& call, bool is_thorough) {
  Nearest nearest = finder.nearest(call, machine_,
                                   is_thorough ? Finder::Effort::thorough : Finder::Effort::glance);
  if (log_) log_(fmt::format("miss: {}{}", to_string(call.guard()), describe(nearest)));
  const std::scoped_lock lock(mutex_);
  ++misses_[nearest.differences.front().field];
  return nearest;
}

Found Engine::store(const OpDefinition& op, Guard guard, const Variant& variant) {
  std::shared_ptr<const Artifact> artifact;
  std::optional<Target> target;
  const Code* code = nullptr;
  if (!variant.programs.empty()) {
    artifact = builder_.build(variant.programs.front(), to_string(guard));
    target = variant.programs.front().target;
    code = code_.load(artifact->key, [&] { return *artifact; });
  }
  Entry entry = make_entry(op, guard, variant.recipe);
  if (artifact) attach(entry, *artifact);
  cache_.insert(entry, artifact.get());
  if (remote_ && artifact) {
    remote_->upload(artifact);
    remote_->upload(entry);
  }
  auto candidate = std::make_shared<Candidate>(std::move(entry), std::move(guard), target, nullptr);
  candidate->code = code;
  return {std::move(candidate), {}};
}

void Engine::record(const Declaration& overload, const Call& call) {
  if (recorder_) recorder_->record(to_string(with_number_kinds(call.guard(), overload.schema)));
}

Explanation Engine::explain(OpSlot& op, Guard given) {
  const ForkShield shield;
  const std::shared_ptr<Finder> finder = op.current().finder;
  const Schema& schema = finder->op().overloads()[finder->op().bind(given).overload].schema;
  const auto [call, plan] = finder->op().plan_call(std::move(given));
  Explanation explanation{.call = to_string(call.guard())};
  const Usable any = [](Candidate&) { return true; };
  std::optional<Found> found = finder->find(call, machine_, any);
  if (!found) found = remote_search_.find(finder->op(), schema, call, any, false);
  if (found) {
    explanation.outputs = outputs_of(*found->candidate->recipe(), found->symbols, call.guard());
    explanation.hit = true;
    explanation.guard = found->candidate->entry().guard;
    explanation.origin = finder->origin(*found->candidate);
    return explanation;
  }
  explanation.outputs = outputs_of(plan.recipe, {}, call.guard());
  Nearest nearest = finder->nearest(call, machine_, Finder::Effort::thorough);
  explanation.guard = std::move(nearest.guard);
  explanation.origin = std::move(nearest.origin);
  explanation.differences = std::move(nearest.differences);
  return explanation;
}

Explanation Engine::explain(std::string_view call) {
  const ForkShield shield;
  Guard given = parse_guard(call);
  OpSlot& slot = op(given.op);
  return explain(slot, std::move(given));
}

void Engine::preload(std::string_view call) {
  const ForkShield shield;
  Guard given = parse_guard(call);
  OpSlot& slot = op(given.op);
  Served served = serve(slot, std::move(given), WaitPolicy::wait).value();
  // A GPU gets the code only once a call is worked out for it.
  static_cast<void>(served.launch_plan());
}

void Engine::preload_bundles(Device device) {
  cuda::Gpu* gpu = device.type == DeviceType::cuda ? &cuda::gpu(device) : nullptr;
  const ForkShield shield;
  for (std::size_t i = 0; i < bundles_.size(); ++i) {
    std::set<std::pair<std::string, GuardKey>> keys;
    bundles_[i]->for_each_entry([&](const Entry& entry) {
      if (!entry.damaged) keys.emplace(entry.op, entry.key);
    });
    for (const auto& [name, key] : keys) {
      Candidates filed;
      try {
        filed = op(name).current().finder->indexes()[i].filed_at(key);
      } catch (const Error&) {
        continue;  // A later release's kind of op. Calling it will say so.
      }
      std::string_view loaded;  // A guard's entries are together, with the best target first.
      for (const auto& candidate : filed) {
        const auto& target = candidate->target();
        if (candidate->entry().guard == loaded || candidate->stale_source() ||
            (target && (target->device_type() != device.type || machine_.lack(*target, device)))) {
          continue;
        }
        if (candidate->recipe() == nullptr || !load(*candidate)) continue;
        loaded = candidate->entry().guard;
        if (!target || gpu == nullptr) continue;
        for (const Recipe::Launch& launch : candidate->recipe()->launches) {
          static_cast<void>(candidate->code.load()->cuda_function(*gpu, launch.function));
        }
      }
    }
  }
}

void Engine::wait() {
  background_->wait();
  if (remote_) remote_->flush();
}

Stats Engine::stats() {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  Stats stats{
      .hits = thread_caches_.hits(), .compiles = builder_.compiles(), .misses_by_reason = misses_};
  for (const auto& [field, count] : misses_) stats.misses += count;
  return stats;
}

}  // namespace kernary
