// kernary_stress [KILLS]: 16 processes make calls beside one that collects garbage, while they are
// killed at random and replaced. A wrong value, a lost entry, a warning or a hang fails the run.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <random>
#include <thread>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "tools/stress/jobs.h"

namespace kernary::stress {
namespace {

namespace fs = std::filesystem;

/// One that has been on a step for this long is spared, so that a kill cannot hide a hang.
constexpr std::int64_t suspect_milliseconds = 3000;
constexpr std::int64_t hang_milliseconds = 90'000;
constexpr std::int64_t least_calls_between_kills = 50;

Ledger& share_ledger() {
  void* memory =
      ::mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_on_file("map", "the ledger");
  return *new (memory) Ledger();
}

class Supervisor {
 public:
  Supervisor() = default;
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() {
    for (int number = 0; number <= callers; ++number) kill(number);
  }

  void run(int kills) {
    for (int number = 0; number <= callers; ++number) start(number);
    std::mt19937 random(std::random_device{}());
    for (int done = 0; done < kills;) {
      const std::int64_t goal = ledger_.calls + least_calls_between_kills;
      do {
        watch(std::chrono::microseconds(random() % 20'000));
      } while (ledger_.calls < goal && random() % 32 != 0);
      const auto victim = static_cast<int>(random() % processes_.size());
      if (milliseconds_now() - ledger_.last_step[victim] > suspect_milliseconds) continue;
      kill(victim);
      start(victim);
      ++done;
    }
    ledger_.is_over = true;
    while (processes_ != Processes{}) watch(std::chrono::milliseconds(10));
    for (const char* folder : cache_folders) check_cache(folder);
    if (ledger_.entries_found_again == 0) fail("no committed entry was looked for");
    fmt::print(
        "{} kills, {} calls, {} compiles, {} entries collected, {} committed entries found again\n",
        kills, ledger_.calls.load(), ledger_.compiles.load(), ledger_.entries_removed.load(),
        ledger_.entries_found_again.load());
  }

 private:
  using Processes = std::array<pid_t, callers + 1>;

  void start(int number) {
    ledger_.last_step[number] = milliseconds_now();
    const pid_t process = ::fork();
    if (process < 0) fail_on_file("start", "a process");
    processes_[number] = process;
    if (process != 0) return;
    ::dup2(complaints_.get(), STDERR_FILENO);
    try {
      number == callers ? collect_garbage(ledger_) : make_calls(ledger_, number);
    } catch (const std::exception& error) {
      std::cerr << error.what() << "\n";
      ::_exit(1);
    }
    ::_exit(0);
  }

  void kill(int number) {
    const pid_t process = std::exchange(processes_[number], 0);
    if (process == 0) return;
    ::kill(process, SIGKILL);
    ::waitpid(process, nullptr, 0);
  }

  void watch(std::chrono::microseconds pause) {
    std::this_thread::sleep_for(pause);
    int worst_status = 0;
    for (int number = 0; number <= callers; ++number) {
      if (processes_[number] == 0) continue;
      if (int status = 0; ::waitpid(processes_[number], &status, WNOHANG) != 0) {
        processes_[number] = 0;
        worst_status = std::max(worst_status, status);
      } else if (milliseconds_now() - ledger_.last_step[number] > hang_milliseconds) {
        fail("hang: process {} has stopped making progress", number);
      }
    }
    const std::string said = read_file(fmt::format("/proc/self/fd/{}", complaints_.get()));
    if (!said.empty()) fail("{}", trim(said));
    if (worst_status != 0) fail("a process ended with the wait status {}", worst_status);
  }

  Ledger& ledger_ = share_ledger();
  Descriptor complaints_{::memfd_create("complaints", MFD_CLOEXEC)};
  Processes processes_{};
};

int run_in_a_new_folder(int kills) {
  std::string folder = fs::temp_directory_path() / "kernary-stress-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) fail_on_file("create", folder);
  fs::current_path(folder);
  try {
    write_kernel_file();
    Supervisor().run(kills);
  } catch (const Error& error) {
    std::cerr << error.what() << "\nThe caches are in " << folder << "\n";
    return 1;
  }
  fs::remove_all(folder);
  return 0;
}

}  // namespace
}  // namespace kernary::stress

int main(int count, char** words) try {
  return kernary::stress::run_in_a_new_folder(count > 1 ? std::stoi(words[1]) : 1000);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\nUsage: kernary_stress [KILLS]\n";
  return 2;
}
