#include "tests/support/processes.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <numeric>
#include <thread>

#include "cache/base/text.h"
#include "compiler/driver/installation.h"

namespace kernary::test {

Child::Child(const std::function<int()>& body) : errors_(::memfd_create("errors", MFD_CLOEXEC)) {
  process_ = ::fork();
  if (process_ < 0) fail_on_file("start", "a child");
  if (process_ > 0) return;
  ::dup2(errors_.get(), STDERR_FILENO);
  try {
    const int status = body();
    ::_exit(::testing::Test::HasFailure() ? failed : status);
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    ::_exit(failed);
  }
}

Child::~Child() {
  if (process_ == 0) return;
  signal(SIGKILL);
  ::waitpid(process_, nullptr, 0);
}

void Child::signal(int number) const {
  if (process_ != 0) ::kill(process_, number);
}

Output Child::finish() {
  int status = 0;
  await([&] { return ::waitpid(process_, &status, WNOHANG) != 0; });
  process_ = 0;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), "",
          read_file(fmt::format("/proc/self/fd/{}", errors_.get()))};
}

Output run_together(int count, const std::function<int()>& body) {
  std::array<int, 2> ends{};
  if (::pipe(ends.data()) != 0) fail_on_file("make", "a pipe");
  const Descriptor start(ends[0]);
  const Descriptor starter(ends[1]);
  std::deque<Child> children;
  for (int i = 0; i < count; ++i) {
    children.emplace_back([&] {
      char go = 0;
      return ::read(start.get(), &go, 1) == 1 ? body() : Child::failed;
    });
  }
  write_all(starter.get(), std::string(count, 'x'));
  Output total;
  for (Child& child : children) {
    const Output output = child.finish();
    total.status += output.status;
    total.err += output.err;
  }
  return total;
}

void await(const std::function<bool()>& condition) {
  for (int tries = 0; !condition(); ++tries) {
    if (tries == 50'000) fail("what the test waits for has not happened");
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

std::vector<std::string> warnings_of(const std::function<void()>& body) {
  ::testing::internal::CaptureStderr();
  EXPECT_NO_THROW(body());
  const std::string text = ::testing::internal::GetCapturedStderr();
  const std::vector<std::string_view> lines = split(text, '\n');
  return {lines.begin(), lines.end()};
}

void expect_to_negate(const Cache& cache, std::int64_t count) {
  std::vector<std::int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1);
  const Tensor result = cache.op("neg")(TensorView(numbers.data(), {count}));
  EXPECT_TRUE(std::ranges::equal(numbers, std::span(result.data<std::int32_t>(), count), {},
                                 std::negate()));
}

int compiles_to_negate(CacheOptions options) {
  const Cache cache(std::move(options));
  expect_to_negate(cache);
  return static_cast<int>(cache.stats().compiles);
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& item : fs::directory_iterator(folder)) names.push_back(item.path().filename());
  std::ranges::sort(names);
  return names;
}

GatedCompilers::GatedCompilers() {
  write("starts", "");
  write("workers/kernary-llvm-worker",
        fmt::format("#!/bin/sh\necho >> starts\n"
                    "until [ -e open ]; do kill -0 $PPID || exit; sleep 0.02; done\nexec '{}'\n",
                    (worker_folder() / "kernary-llvm-worker").string()));
  fs::permissions("workers/kernary-llvm-worker", fs::perms::owner_all);
  set_env("KERNARY_WORKER_DIR", "workers");
}

void GatedCompilers::await_compilers(std::int64_t count) {
  await([&] { return std::ssize(read("starts")) >= count; });
}

}  // namespace kernary::test
