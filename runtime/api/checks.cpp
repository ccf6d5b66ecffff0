#include <kernary/checks.h>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "runtime/dispatch/arguments.h"
#include "runtime/jit/builder.h"
#include "runtime/lookup/coverage.h"

namespace kernary::testing {

std::vector<Difference> differences(std::string_view guard, std::string_view call,
                                    const MatchOptions& options) {
  const Catalog catalog(options.kernels, Store::open_bundles(options.bundles));
  const auto bound = [&](std::string_view text) {
    Guard given = parse_guard(text);
    const OpDefinition op = catalog.resolve(given.op);
    return op.bind(std::move(given)).guard;
  };
  const Guard expected = bound(guard);
  return kernary::differences(expected, Call(bound(call)),
                              {options.included_keys, options.excluded_keys});
}

std::vector<std::string> uncovered(const std::filesystem::path& bundle,
                                   std::span<const std::string> calls,
                                   std::span<const std::filesystem::path> kernels) {
  if (calls.empty()) fail("there are no calls, so covering them would prove nothing");
  Coverage coverage({&bundle, 1}, kernels);
  std::vector<std::string> messages;
  for (const std::string& call : calls) {
    const Coverage::Verdict verdict = coverage.check(parse_guard(call));
    if (!verdict.gaps.empty()) messages.push_back(describe(verdict));
  }
  return messages;
}

std::vector<std::string> read_calls(const std::filesystem::path& path) {
  const std::string text = read_text_file(path);
  std::vector<std::string> calls;
  for (const Line& line : lines_of(text)) calls.emplace_back(line.text);
  return calls;
}

std::string call_text(std::string_view op, std::span<const Argument> arguments) {
  return to_string(Arguments(arguments).to_guard(op));
}

CompileCounter::CompileCounter() : start_(compile_history().count) {}

std::uint64_t CompileCounter::count() const { return compile_history().count - start_; }

std::string CompileCounter::last() const {
  return count() == 0 ? "" : compile_history().last_purpose;
}

}  // namespace kernary::testing
