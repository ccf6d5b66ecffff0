#include <kernary/checks.h>
#include <unistd.h>

#include <cstdio>

#include "cache/base/environment.h"
#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/jit/engine.h"
#include "runtime/samples/npy.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/stores.h"

namespace kernary::cli {
namespace {

void explain_one(Engine& engine, std::string_view text, bool json) {
  Guard call = parse_guard(text);
  fill_in_from_files(call);
  OpSlot& op = engine.op(call.op);
  const Explanation found = engine.explain(op, std::move(call));
  const std::string_view status = found.hit ? "hit" : "miss";
  if (json) {
    return say_json({{"call", found.call},
                     {"outputs", json_of(found.outputs)},
                     {"status", status},
                     {"guard", found.guard.empty() ? Json() : Json(found.guard)},
                     {"origin", found.origin.empty() ? Json() : Json(found.origin)},
                     {"differences", json_of(found.differences)}});
  }
  const auto output_text = [](const TensorMeta& meta) { return to_string(meta); };
  // Those of a graph that misses are unknown, unless its text is loaded.
  const std::string outputs =
      found.outputs.empty() ? "" : " -> " + join(found.outputs, ", ", output_text);
  say(fmt::format("{}: {}{}{}", status, found.call, outputs,
                  found.hit ? fmt::format("\n  guard: {}    ({})", found.guard, found.origin)
                            : describe(Nearest{found.guard, found.origin, found.differences})));
}

/// Returns whether all of the calls were good.
bool explain_lines(Engine& engine, std::string_view text, std::size_t lines_before, bool json) {
  bool are_good = true;
  for (const Line& line : lines_of(text)) {
    try {
      explain_one(engine, line.text, json);
    } catch (const Error& error) {
      are_good = false;
      if (json) say_json({{"error", error.what()}});
      print_diagnostic(fmt::format("line {}: {}", lines_before + line.number, error.what()));
    }
  }
  // A program at the other end of a pipe may be waiting for these answers.
  static_cast<void>(std::fflush(stdout));
  return are_good;
}

DispatchKeySet keys_or_aliases(std::string_view names) {
  DispatchKeySet keys;
  for (const std::string_view name : split(names, ',')) keys = keys.with(name);
  return keys;
}

}  // namespace

Exit explain(const Common& common, const std::string& call) {
  Engine engine(common.cache);
  if (call != "-") {
    explain_one(engine, call, common.json);
    return Exit::yes;
  }
  TextReader input(STDIN_FILENO, "standard input");
  std::string text;
  std::size_t lines = 0;
  bool are_good = true;
  for (std::size_t old = 0; input.append_to(text); old = text.size()) {
    const std::size_t last = std::string_view(text).substr(old).rfind('\n');
    const std::string_view whole(text.data(), last == std::string_view::npos ? 0 : old + last + 1);
    are_good &= explain_lines(engine, whole, lines, common.json);
    lines += std::ranges::count(whole, '\n');
    text.erase(0, whole.size());
    limits::line_bytes.check(text.size());
  }
  are_good &= explain_lines(engine, text, lines, common.json);
  return are_good ? Exit::yes : Exit::failure;
}

Exit match(const Common& common, const MatchOptions& options) {
  open_bundles(common);  // Refuses any that is not trusted.
  Guard call = parse_guard(options.call);
  fill_in_from_files(call);
  const std::vector<Difference> found =
      testing::differences(options.guard, to_string(call),
                           {.kernels = common.cache.kernels,
                            .bundles = common.cache.bundles,
                            .included_keys = keys_or_aliases(options.included_keys),
                            .excluded_keys = keys_or_aliases(options.excluded_keys)});
  if (common.json) {
    say_json({{"match", found.empty()}, {"differences", json_of(found)}});
  } else {
    say(found.empty() ? "match" : "no match");
    for (const Difference& difference : found) say("  " + to_string(difference));
  }
  return found.empty() ? Exit::yes : Exit::no;
}

}  // namespace kernary::cli
