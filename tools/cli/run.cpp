#include <unistd.h>

#include <csignal>
#include <map>

#include "cache/environment.h"
#include "cache/notation.h"
#include "cache/text.h"
#include "runtime/cuda/transfer.h"
#include "runtime/engine.h"
#include "tools/cli/commands.h"
#include "tools/cli/elements.h"
#include "tools/cli/npy.h"
#include "tools/cli/output.h"

namespace kernary::cli {
namespace {

namespace fs = std::filesystem;

/// The memory and the numbers of a call's arguments.
class Inputs {
 public:
  /// `written` is the call as parsed, and `resolved` has its files' metadata filled in.
  Inputs(const Guard& written, const Guard& resolved, std::uint64_t seed)
      : values_(written.arguments.size()) {
    if (written.arguments.size() > max_operands) fail("a call can have {} arguments", max_operands);
    for (std::size_t i = 0; i < written.arguments.size(); ++i) {
      const Value& value = resolved.arguments[i].value;
      if (const auto* number = value.as<Number>()) values_[i] = number->bits.value_or(0);
      const auto* tensor = value.as<TensorPattern>();
      if (tensor == nullptr) continue;
      const std::string& file = std::get<TensorPattern>(written.arguments[i].value).file;
      const TensorMeta meta = meta_of(*tensor);
      values_[i] = std::bit_cast<std::int64_t>(
          (file.empty() ? seeded(meta, (seed * max_operands) + i) : loaded(file, meta)).data());
    }
  }

  [[nodiscard]] std::span<const std::int64_t> values() const { return values_; }

 private:
  const Tensor& seeded(const TensorMeta& meta, std::uint64_t seed) {
    const Tensor tensor = allocate_on_host(meta);
    fill_with_seeded_values(tensor, seed);
    return seeded_.emplace_back(cuda::upload(tensor));
  }

  /// A file that is named twice for one device is one tensor, so `out` can be an input.
  const Tensor& loaded(const fs::path& file, const TensorMeta& meta) {
    const std::pair key(fs::canonical(file), to_string(meta.device()));
    if (!files_.contains(key)) {
      const auto stored = std::make_shared<Tensor>(read_npy(file));
      files_.emplace(key, cuda::upload(Tensor(TensorView(stored->data(), meta), stored)));
    }
    return files_.at(key);
  }

  std::vector<Tensor> seeded_;
  std::map<std::pair<fs::path, std::string>, Tensor> files_;
  std::vector<std::int64_t> values_;
};

/// A library cannot take over a signal, but the command can.
void report_integer_traps() {
  static_cast<void>(std::signal(SIGFPE, [](int) {
    constexpr std::string_view message =
        "kernary: the kernel divided an integer by zero; have its body check, and declare "
        "fails(...)\n";
    static_cast<void>(write_all(STDERR_FILENO, message));
    ::_exit(static_cast<int>(Exit::failure));
  }));
}

void require_values(const Guard& call) {
  for (const NamedValue& argument : call.arguments) {
    const auto* number = argument.value.as<Number>();
    if (number != nullptr && !number->bits) {
      fail("{}: to run, {} needs a value, not just the kind {}", call.op, argument.name,
           to_string(number->kind));
    }
  }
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

  // Everything that can be wrong with the input is found before anything is compiled or written.
  require_values(op.current().finder->op().bind(call).guard);
  const std::vector<TensorMeta> outputs = engine.explain(op, call).outputs;
  const bool has_values = outputs.front().device().type != DeviceType::meta;
  if (options.outputs.size() > outputs.size()) {
    fail("{} has {}, but -o is given {} times", call.op,
         counted(outputs.size(), "output", "outputs"), options.outputs.size());
  }
  if (!options.outputs.empty() && !has_values)
    fail("a call on the meta device has no values to write");
  const bool writes = !options.outputs.empty();
  if (writes) static_cast<void>(Replacement(options.outputs.front()));
  allocate_on_host(outputs.front());
  const Inputs inputs(written, call, options.seed);

  const Engine::Served served = engine.serve(op, call, Engine::Patience::wait).value();
  report_integer_traps();
  const Tensor result = cuda::download(served.ready_call().run(inputs.values(), engine.host()));
  if (writes) {
    Replacement file(options.outputs.front());
    write_npy(file, result);
    file.commit();
    if (result.dtype() == DType::bf16) print_diagnostic("NumPy has no bf16, so the file holds f32");
  }

  const std::uint64_t compiles = engine.stats().compiles;
  const std::string_view status = served.was_hit ? "hit" : compiles == 0 ? "reused" : "compiled";
  const std::string origin = served.op.finder->origin(*served.found.candidate);
  if (common.json) {
    say_json({{"status", status},
              {"compiles", compiles},
              {"call", to_string(served.call.guard)},
              {"outputs", json_of(outputs)},
              {"origin", origin}});
    return Exit::yes;
  }
  std::string line =
      fmt::format("{}: {} -> {}", status, to_string(served.call.guard), to_string(result));
  if (writes) {
    line += " in " + options.outputs.front().string();
  } else if (has_values) {
    line += "\n" + first_values(result, 8);
  }
  if (served.was_hit) line += "\nfrom " + origin;
  say(line);
  return Exit::yes;
}

}  // namespace kernary::cli
