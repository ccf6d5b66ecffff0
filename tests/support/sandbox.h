#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <kernary/kernary.h>

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

namespace kernary::test {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

/// Matches a function that throws an `Error` whose message has all of the parts.
template <class Exception = Error, class... Parts>
auto Fails(const Parts&... parts) {  // NOLINT(readability-identifier-naming): as gmock's matchers.
  return ::testing::ThrowsMessage<Exception>(AllOf(::testing::_, HasSubstr(parts)...));
}

struct Output {
  int status = 0;
  std::string out;
  std::string err;

  [[nodiscard]] Json json() const { return Json::parse(out); }
  [[nodiscard]] std::vector<Json> json_lines() const;
};

fs::path data_path(const std::string& name);
std::vector<Json> oracle_rows(const std::string& name);

/// Runs each test in an empty folder of its own, with its own cache and no Kernary settings.
class Sandbox : public ::testing::Test {
 public:
  Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox() override;

  /// Until the test ends. Nothing unsets the variable.
  void set_env(const std::string& name, const std::optional<std::string>& value);
  /// Makes the workers unavailable to caches and commands that start after this.
  void uninstall_compilers() { set_env("KERNARY_WORKER_DIR", (root_ / "nowhere").string()); }

  static void write(const fs::path& path, const std::string& content);
  static std::string read(const fs::path& path);
  static Output spawn(std::vector<std::string> words, const std::string& input = "");
  /// Runs the `kernary` command.
  static Output kernary(std::vector<std::string> words, const std::string& input = "");
  /// Builds a bundle with a cache of its own, and fails the test if that fails.
  static fs::path bundle(const std::string& manifest, const fs::path& name = "test.kbundle",
                         const std::vector<std::string>& options = {});
  /// Runs SQL on a cache or a bundle, to damage or age it.
  static void execute_sql(const fs::path& file, const std::string& sql);

  [[nodiscard]] const fs::path& root() const { return root_; }

 private:
  fs::path previous_folder_ = fs::current_path();
  fs::path root_;
  std::map<std::string, std::optional<std::string>> previous_env_;
};

}  // namespace kernary::test
