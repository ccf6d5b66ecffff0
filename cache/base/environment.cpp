#include "cache/base/environment.h"

#include <cstdio>
#include <cstdlib>

#include "cache/base/fork.h"
#include "cache/base/text.h"

namespace kernary {

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set one.
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

bool is_set_but_empty(const char* name) {
  return std::getenv(name) != nullptr && !environment(name);  // NOLINT(concurrency-mt-unsafe)
}

std::optional<std::int64_t> positive_environment(const char* name) {
  const auto text = environment(name);
  if (!text) return std::nullopt;
  const auto value = parse_integer(trim(*text));
  if (!value || *value < 1) fail("{} must be a positive integer, not '{}'", name, *text);
  return value;
}

std::vector<std::filesystem::path> default_bundles() {
  const std::string listed = environment("KERNARY_BUNDLES").value_or("");
  const std::vector<std::string_view> paths = split(listed, ':');
  return {paths.begin(), paths.end()};
}

bool logging_is_asked_for() {
  const std::string setting = environment("KERNARY_LOG").value_or("0");
  return setting != "0" && setting != "false";
}

void print_diagnostic(std::string_view message) {
  const std::string line = without_secrets(fmt::format("kernary: {}\n", message));
  static_cast<void>(std::fwrite(line.data(), 1, line.size(), stderr));
}

std::function<void(std::string_view)> host_log(std::function<void(std::string_view)> given) {
  if (!given) return logging_is_asked_for() ? print_diagnostic : given;
  return [log = std::move(given)](std::string_view message) {
    const ForkWindow window;
    log(message);
  };
}

void warn_once(std::atomic<bool>& warned, std::string_view message) {
  if (!warned.exchange(true)) print_diagnostic(fmt::format("warning: {}", message));
}

}  // namespace kernary
