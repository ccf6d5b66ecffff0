#pragma once

#include <kernary/argument.h>
#include <kernary/difference.h>
#include <kernary/dispatch_keys.h>
#include <kernary/export.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The test kit's checks, for any test framework. <kernary/testing.h> has them as GoogleTest
/// matchers. None needs tensor data, a compiler or a GPU. Each throws on text that is not valid.
namespace kernary::testing {

// Each field has an initialiser, so that a caller may leave any out with no warning.
struct MatchOptions {
  /// Where ops that are not built in are declared.
  std::vector<std::filesystem::path> kernels{};
  std::vector<std::filesystem::path> bundles{};
  /// A caller's dispatch state, applied to the keys of both the guard and the call.
  DispatchKeySet included_keys{};
  DispatchKeySet excluded_keys{};
};

/// Every field in which the call differs from the guard. Empty just if it matches.
KERNARY_API std::vector<Difference> differences(std::string_view guard, std::string_view call,
                                                const MatchOptions& options = {});

/// A message for each call that the bundle lacks for any of its targets, with the nearest guard and
/// each difference. With `kernels`, an entry that was built from other sources covers nothing.
KERNARY_API std::vector<std::string> uncovered(const std::filesystem::path& bundle,
                                               std::span<const std::string> calls,
                                               std::span<const std::filesystem::path> kernels = {});

/// The calls in a recording, or in any text file with one a line.
KERNARY_API std::vector<std::string> read_calls(const std::filesystem::path& path);

KERNARY_API std::string call_text(std::string_view op, std::span<const Argument> arguments);

/// The text of a call with live tensors: `call("add", a, b, arg("alpha", 2))`.
template <class... Values>
std::string call(std::string_view op, const Values&... values) {
  return call_text(op, std::array<Argument, sizeof...(Values)>{Argument(values)...});
}

/// Counts the compiles that any cache in this process starts, from its construction on.
class KERNARY_API CompileCounter {
 public:
  CompileCounter();

  [[nodiscard]] std::uint64_t count() const;
  /// The guard that the latest one was for, or an empty string.
  [[nodiscard]] std::string last() const;

 private:
  std::uint64_t start_;
};

}  // namespace kernary::testing
