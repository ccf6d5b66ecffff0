#include "runtime/jit/engine.h"

#include <set>

#include "cache/base/environment.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/lookup/cache_source.h"
#include "runtime/lookup/remote_source.h"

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

/// Without its text, nothing tells whether a graph could take the call at all.
constexpr std::string_view remedy_for_graph =
    "Pass what the guard asks for. For this call to be served, both the graph and the manifest "
    "must allow it: a model may need exporting again.";

std::string_view remedy_for(const Nearest& nearest, bool is_unloaded_graph) {
  const Field field = nearest.differences.front().field;
  if (field == Field::target)
    return "Add this machine's target to the manifest, or allow compiling.";
  if (field > Field::target) return "Build the kernels again, or allow compiling.";
  if (is_unloaded_graph) return remedy_for_graph;
  return "Cover this call in the manifest, or allow compiling.";
}

}  // namespace

Engine::Engine(CacheOptions options, const ForkShield& /*shield*/)
    : host_(options),
      on_miss_(options.on_miss),
      log_(host_log(std::move(options.log))),
      trust_(Trust::from_options(options.trust)),
      signer_(SecretKey::from_options(options.sign)),
      bundles_(open_bundles(options, trust_)),
      catalog_(options.kernels, bundles_),
      cache_(options.dir, options.cache_size, trust_.with(signer_)),
      remote_(Remote::from_options(options.remote, trust_, signer_, options.allow_unsigned)),
      recorder_(choose_recorder(options.record)),
      jit_({driver_, cache_, bundles_, remote_.get(), code_, weights_}, reusable_bundles(), log_,
           host_.max_threads() == 1) {}

/// A signer stores and uploads only code that it compiled, or that a trusted key vouches for.
std::span<const std::unique_ptr<Store>> Engine::reusable_bundles() const {
  if (remote_ && signer_ && !trust_.demands_signatures()) return {};
  return bundles_;
}

std::shared_ptr<Finder> Engine::make_finder(const std::string& name) {
  auto finder = std::make_shared<Finder>(catalog_.resolve(name), bundles_);
  finder->add_source(std::make_unique<CacheSource>(cache_, remote_.get(), finder->op()));
  if (remote_) {
    finder->add_source(
        std::make_unique<RemoteSource>(*remote_, cache_, machine_, finder->op(), log_));
  }
  return finder;
}

OpSlot& Engine::op(std::string_view name) {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  if (const auto known = ops_.find(name); known != ops_.end()) return known->second;
  const auto resolve = [this, name = std::string(name)] { return make_finder(name); };
  return ops_.try_emplace(std::string(name), resolve).first->second;
}

LaunchPlan Engine::Served::launch_plan(std::optional<std::size_t> stream_position) const {
  Candidate& entry = *found.candidate;
  return {call, *entry.recipe(), found.symbols, entry.target() ? entry.loaded() : nullptr,
          stream_position};
}

bool Engine::load(Candidate& candidate) {
  if (candidate.loaded() != nullptr) return true;
  const Entry& entry = candidate.entry();
  auto code = candidate.source()->load(entry, code_);
  WeightsLoader::Shared weights;
  if (code && !entry.weights.empty()) {
    Store* bundle = candidate.bundle();
    weights = bundle != nullptr ? weights_.load_from(*bundle, entry.weights)
                                : weights_.find(entry.weights);
  }
  if (!code || (!entry.weights.empty() && !weights)) {
    candidate.lacks_code = true;
    return false;
  }
  candidate.set_loaded(std::move(*code), weights);
  return true;
}

std::optional<Engine::Served> Engine::serve(OpSlot& op, Guard given, WaitPolicy wait_policy) {
  const ForkShield shield;
  const auto [id, finder] = op.current();
  Binding binding = finder->op().bind(std::move(given));
  const Declaration& overload = finder->op().overloads()[binding.overload];
  Call call(std::move(binding.guard));
  // A missing GPU is an error that names its cause, and not a miss.
  if (const Device device = device_of(call.guard()); device.type == DeviceType::cuda) {
    const ForkWindow window;  // Starting the driver takes seconds.
    cuda::gpu(device);
  }
  const Lookup lookup(call, overload.schema, wait_policy == WaitPolicy::none);
  std::optional<Found> found =
      finder->find(lookup, machine_, [this](Candidate& candidate) { return load(candidate); });
  const bool was_hit = found.has_value();
  if (was_hit) {
    if (recorder_) recorder_->record(lookup.exact_text());
    found->candidate->source()->note_use(found->candidate->entry());
    if (found->candidate->entry().provisional && may_compile()) {
      found = improve(op, finder, overload, lookup, wait_policy, std::move(*found));
    }
  } else {
    try {
      found = miss(op, finder, overload, lookup, wait_policy);
    } catch (const CompileError&) {
      op.read_again_next_time();
      throw;
    }
  }
  if (!found) return std::nullopt;
  binding.guard = std::move(call).release();
  return Served{{id, finder}, std::move(binding), std::move(*found), was_hit};
}

Jit::Request Engine::request_for(OpSlot& op, const std::shared_ptr<Finder>& finder,
                                 const Lookup& lookup, const Plan& plan) {
  std::optional<Target> target =
      machine_.target_for(device_of(lookup.call().guard()), has_bf16_products(finder->op(), plan));
  if (target) target = target_for(finder->op().with_libraries(), *target);
  return jit_.prepare(op, finder, lookup.exact_guard(), make_variants(finder->op(), plan, target));
}

/// The process that stored a provisional entry may have ended before its upgrade did.
Found Engine::improve(OpSlot& op, const std::shared_ptr<Finder>& finder,
                      const Declaration& overload, const Lookup& lookup, WaitPolicy wait_policy,
                      Found provisional) {
  const std::optional<Target>& target = provisional.candidate->target();
  if (!finder->op().sources() || !target ||
      !driver_.compiler_for(target->device_type()).identity()) {
    return provisional;
  }
  Jit::Request request =
      request_for(op, finder, lookup, make_plan(overload, lookup.call().guard()));
  if (request.cached == request.best || wait_policy == WaitPolicy::wait) return jit_.build(request);
  jit_.start_upgrade(std::move(request));
  return provisional;
}

std::optional<Found> Engine::miss(OpSlot& op, const std::shared_ptr<Finder>& finder,
                                  const Declaration& overload, const Lookup& lookup,
                                  WaitPolicy wait_policy) {
  const Call& call = lookup.call();
  const Plan plan = make_plan(overload, call.guard());
  if (recorder_) recorder_->record(lookup.exact_text());
  const bool will_throw = !may_compile() && wait_policy != WaitPolicy::none;
  const Effort effort = log_ || will_throw ? Effort::thorough : Effort::glance;
  const Nearest nearest = note_miss(*finder, call, effort);
  const auto refuse = [&](std::string_view state, std::string_view remedy) -> std::optional<Found> {
    if (wait_policy == WaitPolicy::none) return std::nullopt;
    throw_miss(
        call, state,
        effort == Effort::thorough ? nearest : finder->nearest(call, machine_, Effort::thorough),
        remedy);
  };
  const auto refuse_for_want_of_source = [&] {
    return refuse(
        "only a bundle knows this op",
        "Cover this call in the manifest, or load the op's kernel file (the option kernels).");
  };
  // A graph cannot even be planned without its text.
  const bool is_unloaded_graph = plan.recipe.outputs.empty();
  if (!may_compile()) return refuse("compiling is off", remedy_for(nearest, is_unloaded_graph));
  if (is_unloaded_graph || (overload.launches_triton() && !overload.triton))
    return refuse_for_want_of_source();

  Jit::Request request = request_for(op, finder, lookup, plan);
  if (request.cached && wait_policy != WaitPolicy::wait)
    return jit_.serve_cached(std::move(request));
  if (!request.cached && !finder->op().sources()) return refuse_for_want_of_source();
  if (!request.cached) recompiles_.note(call.guard(), plan);
  if (wait_policy == WaitPolicy::wait ||
      (wait_policy == WaitPolicy::by_policy && on_miss_ == OnMiss::compile)) {
    return jit_.build(request);
  }
  if (on_miss_ == OnMiss::background) jit_.start_build(std::move(request));
  return refuse("it is being built",
                "Call again later, or first ask the op whether it is ready for the call.");
}

Nearest Engine::note_miss(Finder& finder, const Call& call, Effort effort) {
  Nearest nearest = finder.nearest(call, machine_, effort);
  if (log_) log_(fmt::format("miss: {}{}", to_string(call.guard()), describe(nearest)));
  const std::scoped_lock lock(mutex_);
  ++misses_[nearest.differences.front().field];
  return nearest;
}

Explanation Engine::explain(OpSlot& op, Guard given) {
  const ForkShield shield;
  const std::shared_ptr<Finder> finder = op.current().finder;
  Binding binding = finder->op().bind(std::move(given));
  const Declaration& overload = finder->op().overloads()[binding.overload];
  const Call call(std::move(binding.guard));
  Explanation explanation{.call = to_string(call.guard())};
  if (const std::optional<Found> found =
          finder->find(Lookup(call, overload.schema), machine_, [](Candidate&) { return true; })) {
    explanation.outputs = outputs_of(*found->candidate->recipe(), found->symbols, call.guard());
    explanation.hit = true;
    explanation.guard = found->candidate->entry().guard;
    explanation.origin = found->candidate->source()->name();
    return explanation;
  }
  explanation.outputs = outputs_of(make_plan(overload, call.guard()).recipe, {}, call.guard());
  Nearest nearest = finder->nearest(call, machine_, Effort::thorough);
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
  Guard given = parse_guard(call);
  OpSlot& slot = op(given.op);
  // A GPU gets the code and the weights only once a call is worked out for it.
  static_cast<void>(serve(slot, std::move(given), WaitPolicy::wait).value().launch_plan());
}

void Engine::preload_bundles(Device device) {
  if (device.type == DeviceType::cuda) cuda::gpu(device);
  const ForkShield shield;
  for (std::size_t i = 0; i < bundles_.size(); ++i) {
    std::set<std::pair<std::string, GuardKey>> keys;
    bundles_[i]->for_each_entry([&](const Entry& entry) {
      if (!entry.damaged) keys.emplace(entry.op, entry.key);
    });
    for (const auto& [name, key] : keys) {
      std::shared_ptr<Finder> finder;
      Candidates filed;
      try {
        finder = op(name).current().finder;
        filed = finder->bundle_source(i).filed_at(key);
      } catch (const Error&) {
        continue;  // A later release's kind of op. Calling it will say so.
      }
      preload_entries(filed, device);
    }
  }
}

/// A guard's entries are together, with the best first.
void Engine::preload_entries(const Candidates& filed, Device device) {
  std::string_view loaded;
  for (const auto& candidate : filed) {
    const auto& target = candidate->target();
    if (candidate->entry().guard == loaded || candidate->stale_source() ||
        (target &&
         (target->device_type() != device.type || machine_.target_mismatch(*target, device)))) {
      continue;
    }
    if (candidate->recipe() == nullptr || !load(*candidate)) continue;
    loaded = candidate->entry().guard;
    if (device.type != DeviceType::cuda) continue;
    for (const Recipe::Launch& launch : candidate->recipe()->launches) {
      const Code& code = *candidate->loaded()->artifacts[launch.artifact];
      static_cast<void>(code.cuda_function(cuda::gpu(device), launch.function));
    }
  }
}

void Engine::wait() {
  jit_.wait();
  if (remote_) remote_->flush();
}

Stats Engine::stats() {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  Stats stats{.hits = thread_caches_.hits(),
              .compiles = jit_.compiles(),
              .misses_by_reason = misses_,
              .upgrades = jit_.upgrades()};
  for (const auto& [field, count] : misses_) stats.misses += count;
  return stats;
}

}  // namespace kernary
