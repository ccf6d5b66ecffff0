#include <kernary/checks.h>

#include <iostream>

#include "cache/environment.h"
#include "cache/notation.h"
#include "cache/text.h"
#include "runtime/engine.h"
#include "tools/cli/commands.h"
#include "tools/cli/npy.h"
#include "tools/cli/output.h"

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
  say(fmt::format("{}: {} -> {}{}", status, found.call, join(found.outputs, ", ", output_text),
                  found.hit ? fmt::format("\n  guard: {}    ({})", found.guard, found.origin)
                            : describe(Nearest{found.guard, found.origin, found.differences})));
}

}  // namespace

Exit explain(const Common& common, const std::string& call) {
  Engine engine(common.cache);
  if (call != "-") {
    explain_one(engine, call, common.json);
    return Exit::yes;
  }
  Exit status = Exit::yes;
  std::string text;
  for (std::size_t number = 1; std::getline(std::cin, text); ++number) {
    if (number == 1 && text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    for (const Line& line : lines_of(text)) {
      try {
        explain_one(engine, line.text, common.json);
      } catch (const Error& error) {
        status = Exit::failure;
        if (common.json) say_json({{"error", error.what()}});
        print_diagnostic(fmt::format("line {}: {}", number, error.what()));
      }
    }
    // A program at the other end of a pipe may be waiting for this answer.
    static_cast<void>(std::fflush(stdout));
  }
  return status;
}

Exit match(const Common& common, const MatchOptions& options) {
  Guard call = parse_guard(options.call);
  fill_in_from_files(call);
  const std::vector<Difference> found =
      testing::differences(options.guard, to_string(call),
                           {.kernels = common.cache.kernels,
                            .bundles = common.cache.bundles,
                            .included_keys = parse_dispatch_keys(options.included_keys),
                            .excluded_keys = parse_dispatch_keys(options.excluded_keys)});
  if (common.json) {
    say_json({{"match", found.empty()}, {"differences", json_of(found)}});
  } else {
    say(found.empty() ? "match" : "no match");
    for (const Difference& difference : found) say("  " + to_string(difference));
  }
  return found.empty() ? Exit::yes : Exit::no;
}

}  // namespace kernary::cli
