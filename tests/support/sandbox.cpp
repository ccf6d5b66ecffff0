#include "tests/support/sandbox.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

#include "cache/base/environment.h"
#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/store/sqlite.h"

namespace kernary::test {
namespace {

std::vector<Json> parse_lines(const std::string& text) {
  std::vector<Json> rows;
  for (const std::string_view line : split(text, '\n')) rows.push_back(Json::parse(line));
  return rows;
}

void assign(const std::string& name, const std::optional<std::string>& value) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): tests set variables before they start threads.
  value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
}

}  // namespace

std::vector<Json> Output::json_lines() const { return parse_lines(out); }

fs::path data_path(const std::string& name) {
  return fs::path(environment("KERNARY_TEST_DATA").value_or(KERNARY_SOURCE_DIR "/tests/data")) /
         name;
}

std::vector<Json> oracle_rows(const std::string& name) {
  return parse_lines(read_file(data_path("oracle/" + name)));
}

Sandbox::Sandbox() {
  std::string pattern = (fs::temp_directory_path() / "kernary-test-XXXXXX").string();
  if (::mkdtemp(pattern.data()) == nullptr) fail_on_file("create", pattern);
  root_ = pattern;
  fs::current_path(root_);
  set_env("KERNARY_CACHE_DIR", (root_ / "cache").string());
  for (const char* name :
       {"KERNARY_BUNDLES", "KERNARY_REMOTE", "KERNARY_TRUST", "KERNARY_SIGN", "KERNARY_RECORD",
        "KERNARY_LOG", "KERNARY_NUM_THREADS", "KERNARY_MAX_CPU_TARGET", "KERNARY_COMPILE_TIMEOUT",
        "KERNARY_CACHE_SIZE"}) {
    set_env(name, std::nullopt);
  }
}

Sandbox::~Sandbox() {
  for (const auto& [name, value] : previous_env_) assign(name, value);
  std::error_code ignored;
  fs::current_path(previous_folder_, ignored);
  fs::remove_all(root_, ignored);
}

void Sandbox::set_env(const std::string& name, const std::optional<std::string>& value) {
  previous_env_.try_emplace(name, environment(name.c_str()));
  assign(name, value);
}

void Sandbox::write(const fs::path& path, const std::string& content) {
  fs::create_directories(fs::absolute(path).parent_path());
  std::ofstream(path, std::ios::binary) << content;
}

std::string Sandbox::read(const fs::path& path) { return read_file(path); }

Output Sandbox::spawn(std::vector<std::string> words, const std::string& input) {
  std::vector<Descriptor> streams;
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int number = 0; number < 3; ++number) {
    streams.emplace_back(::memfd_create("stream", MFD_CLOEXEC));
    ::posix_spawn_file_actions_adddup2(&actions, streams.back().get(), number);
  }
  write_all(streams[0].get(), input);
  ::lseek(streams[0].get(), 0, SEEK_SET);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t process = 0;
  errno = ::posix_spawnp(&process, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (errno != 0) fail_on_file("start", words[0]);
  int status = 0;
  ::waitpid(process, &status, 0);
  const auto content = [&](int number) {
    return read_file(fmt::format("/proc/self/fd/{}", streams[number].get()));
  };
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), content(1), content(2)};
}

Output Sandbox::kernary(std::vector<std::string> words, const std::string& input) {
  words.insert(words.begin(), fs::canonical("/proc/self/exe").parent_path() / "kernary");
  return spawn(std::move(words), input);
}

fs::path Sandbox::bundle(const std::string& manifest, const fs::path& name,
                         const std::vector<std::string>& options) {
  write("manifest", manifest);
  std::vector<std::string> words = {"precompile", "manifest", "-o", name, "--cache", "build-cache"};
  words.insert(words.end(), options.begin(), options.end());
  const Output output = kernary(words);
  if (output.status != 0) fail("precompile failed: {}", output.err);
  return name;
}

void Sandbox::execute_sql(const fs::path& file, const std::string& sql) {
  sqlite::Database(file, sqlite::Database::Mode::existing).execute(sql);
}

}  // namespace kernary::test
