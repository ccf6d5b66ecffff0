#include "compiler/driver/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "cache/base/environment.h"
#include "cache/base/quantities.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

/// A copy that is clear of the numbers which the worker's own descriptors are about to take.
Descriptor moved_up(const Descriptor& descriptor) {
  return Descriptor(::fcntl(descriptor.get(), F_DUPFD_CLOEXEC, protocol::worker_descriptor + 1));
}

pid_t spawn(std::vector<std::string> command, const Descriptor& socket, const Descriptor& errors) {
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&files, errors.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, errors.get(), STDERR_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, socket.get(), protocol::worker_descriptor);
  // One by one, because closing a range needs glibc 2.34.
  std::error_code ignored;
  for (const auto& open : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const auto number =
        static_cast<int>(parse_integer(open.path().filename().string()).value_or(0));
    if (number > protocol::worker_descriptor) ::posix_spawn_file_actions_addclose(&files, number);
  }
  // In a group of its own, so that a Ctrl-C which the host survives does not kill it.
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  sigset_t none;
  ::sigemptyset(&none);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  const std::string& name = command.front();
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t process = 0;
  const int error =
      ::posix_spawn(&process, name.c_str(), &files, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    fail<CompileError>("cannot start {}: {}", name, std::generic_category().message(error));
  }
  return process;
}

std::string describe_exit(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exit status {}", WEXITSTATUS(status));
  return ::strsignal(WTERMSIG(status));  // NOLINT(concurrency-mt-unsafe): glibc's is safe.
}

}  // namespace

std::chrono::seconds compile_time_limit() {
  std::string text = environment("KERNARY_COMPILE_TIMEOUT").value_or("2m");
  if (is_digit(text.back())) text += "s";
  const auto limit = parse_duration(text, "KERNARY_COMPILE_TIMEOUT");
  if (limit.count() == 0) fail("KERNARY_COMPILE_TIMEOUT must be more than 0");
  return std::min<std::chrono::seconds>(std::chrono::ceil<std::chrono::seconds>(limit),
                                        std::chrono::years(1));
}

Worker::Worker(std::vector<std::string> command) {
  const std::string program = command.front();
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_on_file("make a socket for", program);
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor far_end = moved_up(Descriptor(ends[1]));
  errors_ = moved_up(Descriptor(::memfd_create("kernary-worker-errors", MFD_CLOEXEC)));
  if (!far_end || !errors_) fail_on_file("make descriptors for", program);
  process_ = spawn(std::move(command), far_end, errors_);
}

bool Worker::is_usable() const {
  pollfd socket{socket_.get(), POLLIN, 0};
  return process_ != 0 && ::poll(&socket, 1, 0) == 0;
}

int Worker::stop() {
  const pid_t process = std::exchange(process_, 0);
  int status = 0;
  // If the host has reaped it, the number may be another process's by now.
  if (process == 0 || ::waitpid(process, &status, WNOHANG) != 0) {
    return status;
  }
  ::kill(-process, SIGKILL);
  while (::waitpid(process, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

protocol::Message Worker::ask(const protocol::Message& request, std::chrono::seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  if (protocol::send(socket_.get(), request, deadline)) {
    auto reply = protocol::receive(socket_.get(), deadline);
    if (reply && reply->size() == 2) return std::move(*reply);
  }
  const bool late = std::chrono::steady_clock::now() >= deadline;
  const int status = stop();
  if (late) {
    fail<CompileError>(
        "the compiler passed its time limit of {} s; KERNARY_COMPILE_TIMEOUT sets it",
        limit.count());
  }
  std::array<char, 1000> said{};
  const ssize_t length = std::max<ssize_t>(::pread(errors_.get(), said.data(), said.size(), 0), 0);
  fail<CompileError>("the compiler crashed ({}){}{}", describe_exit(status), length > 0 ? ": " : "",
                     trim(std::string_view(said.data(), length)));
}

}  // namespace kernary
