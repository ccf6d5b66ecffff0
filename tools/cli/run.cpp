#include <kernary/profiler.h>

#include <chrono>
#include <deque>
#include <set>

#include "cache/base/environment.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/backends/cuda/transfer.h"
#include "runtime/jit/engine.h"
#include "runtime/samples/elements.h"
#include "runtime/samples/inputs.h"
#include "runtime/samples/npy.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"

namespace kernary::cli {
namespace {

namespace fs = std::filesystem;

void require_values(const Guard& call) {
  for (const NamedValue& argument : call.arguments) {
    const auto* number = argument.value.as<Number>();
    if (number != nullptr && !number->bits) {
      fail("{}: to run, {} needs a value, not just the kind {}", call.op, argument.name,
           to_string(number->kind));
    }
  }
}

void check_outputs(const Guard& call, std::span<const TensorMeta> outputs,
                   const RunOptions& options) {
  if (options.outputs.size() > outputs.size()) {
    fail("{} has {}, but -o is given {} times", call.op,
         counted(outputs.size(), "output", "outputs"), options.outputs.size());
  }
  if (!options.outputs.empty() && device_type_of(call) == DeviceType::meta) {
    fail("a call on the meta device has no values to write");
  }
  for (const TensorMeta& output : outputs) allocate_on_host(output);
}

/// Finds what is wrong with the input before anything is compiled or written. Returns whether it
/// could check the outputs, which for a graph that only a bundle knows takes its entry.
bool check_input(const OpDefinition& op, const Guard& given, const RunOptions& options) {
  const auto [call, plan] = op.plan_call(given);
  require_values(call.guard());
  const std::vector<TensorMeta> outputs = outputs_of(plan.recipe, {}, call.guard());
  if (!outputs.empty()) check_outputs(call.guard(), outputs, options);
  std::set<fs::path> written;
  for (const fs::path& path : options.outputs) {
    require_writable(path);
    if (!written.insert(fs::weakly_canonical(fs::absolute(link_target(path)))).second) {
      fail("-o names {} twice, so one result would be lost", path.string());
    }
  }
  return !outputs.empty();
}

/// Writes each result that has a path, and says what became of all. No file is replaced until all
/// are written.
std::string deliver(std::span<const Tensor> results, std::span<const fs::path> paths) {
  std::string text;
  std::deque<Replacement> files;
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Tensor result = cuda::download(results[i]);
    text += (results.size() == 1 ? " -> " : "\n-> ") + to_string(result);
    if (i < paths.size()) {
      write_npy(files.emplace_back(paths[i]), result);
      if (npy_dtype(result.dtype()) != result.dtype()) {
        print_diagnostic(
            fmt::format("NumPy has no {}, so the file holds f32", to_string(result.dtype())));
      }
      text += " in " + paths[i].string();
    } else if (result.device().type != DeviceType::meta) {
      text += "\n" + first_values(result, 8);
    }
  }
  for (Replacement& file : files) file.commit();
  return text;
}

/// Repeats a call that has run once, so that its memory and threads are warm.
std::vector<OpProfile> profile(const LaunchPlan& plan, const SampleInputs& inputs,
                               const Host& host) {
  constexpr int fewest_calls = 3;
  constexpr int most_calls = 1000;
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  const Profiler profiler;
  for (int calls = 0; calls < most_calls; ++calls) {
    if (calls >= fewest_calls && std::chrono::steady_clock::now() > end) break;
    static_cast<void>(plan.run_all(inputs.values(), host));
  }
  return profiler.ops();
}

Json json_of_launches(const std::vector<OpProfile>& ops) {
  Json launches = Json::array();
  for (const OpProfile& op : ops) {
    for (const LaunchProfile& launch : op.launches) {
      launches.push_back({{"step", launch.step},
                          {"function", launch.function},
                          {"artifact", launch.artifact},
                          {"calls", launch.calls},
                          {"total_ns", launch.total.count()},
                          {"fastest_ns", launch.fastest.count()}});
    }
  }
  return launches;
}

}  // namespace

Exit run(const Common& common, const RunOptions& options) {
  const Guard written = parse_guard(options.call);
  const auto* out = written[out_name].as<TensorPattern>();
  if (out != nullptr && !out->file.empty() && options.outputs.empty()) {
    print_diagnostic(fmt::format("out={0} is only read; to write it, add -o {0}", out->file));
  }
  Guard call = written;
  fill_in_from_files(call);
  Engine engine(common.cache);
  OpSlot& op = engine.op(call.op);
  const bool checked_outputs = check_input(op.current().finder->op(), call, options);
  const SampleInputs inputs(written, call, options.seed);

  const Engine::Served served = engine.serve(op, call, Engine::WaitPolicy::wait).value();
  if (!checked_outputs) {
    const auto& [entry, symbols] = served.found;
    check_outputs(served.call.guard, outputs_of(*entry->recipe(), symbols, served.call.guard),
                  options);
  }
  const LaunchPlan plan = served.launch_plan();
  const std::vector<Tensor> results = plan.run_all(inputs.values(), engine.host());
  const std::string delivered = deliver(results, options.outputs);
  // Only now, because each repeat of a call that works in place changes its results.
  std::vector<OpProfile> timings;
  if (options.profile) timings = profile(plan, inputs, engine.host());

  const std::uint64_t compiles = engine.stats().compiles;
  const std::string_view status = served.was_hit ? "hit" : compiles == 0 ? "reused" : "compiled";
  const std::string origin = engine.origin_of(served);
  if (common.json) {
    Json json = {{"status", status},
                 {"compiles", compiles},
                 {"call", to_string(served.call.guard)},
                 {"outputs", json_of(std::vector<TensorMeta>(results.begin(), results.end()))},
                 {"origin", origin}};
    if (options.profile) json["profile"] = json_of_launches(timings);
    say_json(json);
    return Exit::yes;
  }
  say(fmt::format("{}: {}{}{}", status, to_string(served.call.guard), delivered,
                  served.was_hit ? "\nfrom " + origin : ""));
  if (options.profile) say("\n" + to_string(timings));
  return Exit::yes;
}

}  // namespace kernary::cli
