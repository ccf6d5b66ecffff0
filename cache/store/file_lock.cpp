#include "cache/store/file_lock.h"

#include <fcntl.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <system_error>

#include "cache/base/hash.h"
#include "cache/base/start_thread.h"

namespace kernary {
namespace {

using Milliseconds = std::chrono::milliseconds;

constexpr Milliseconds heartbeat_period{250};
constexpr Milliseconds silence_of_a_stopped_owner{4000};
constexpr Milliseconds longest_lock_nap{16};
/// Ranges start this far apart, which is room for weeks of heartbeats.
constexpr std::int64_t lock_spacing = 1 << 24;

/// Each owner that is passed over moves the rest to another range.
std::int64_t range_start(std::string_view name, std::int64_t owners_passed) {
  const std::int64_t hash = Hasher().add(name).add(owners_passed).checksum();
  return hash & (INT64_MAX / 2) & -lock_spacing;
}

struct flock byte_range(std::int64_t start, std::int64_t length) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
}

bool lock_range(const Descriptor& file, std::int64_t start, std::int64_t length) {
  struct flock range = byte_range(start, length);
  return ::fcntl(file.get(), F_OFD_SETLK, &range) == 0;
}

std::int64_t length_held_by_another(const Descriptor& file, std::int64_t start) {
  struct flock range = byte_range(start, 1);
  return ::fcntl(file.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK ? range.l_len : 0;
}

}  // namespace

FileLock::FileLock(const std::filesystem::path& file, std::string_view name, Milliseconds timeout,
                   const std::function<void()>& while_waiting) {
  {
    const ForkShield shield;
    file_ = Descriptor(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  }
  std::int64_t owners_passed = 0;
  std::int64_t last_length = 0;
  // Naps are summed, and no clock is read, so time that this process spent stopped does not count.
  Milliseconds waited{0};
  Milliseconds last_heard{0};
  while (file_ && waited < timeout) {
    const std::int64_t start = range_start(name, owners_passed);
    if (lock_range(file_, start, 1)) {
      start_heartbeat(start);
      return;
    }
    if (errno != EAGAIN && errno != EACCES) return;
    if (const auto length = length_held_by_another(file_, start); length != last_length) {
      last_length = length;
      last_heard = waited;
    } else if (waited - last_heard >= silence_of_a_stopped_owner) {
      ++owners_passed;
      last_heard = waited;
    }
    const Milliseconds nap = std::clamp(waited / 16, Milliseconds(1), longest_lock_nap);
    std::this_thread::sleep_for(nap);
    waited += nap;
    if (while_waiting) while_waiting();
  }
}

FileLock::~FileLock() {
  const ForkShield shield;
  heartbeat_ = {};
  file_ = Descriptor();
}

void FileLock::start_heartbeat(std::int64_t start) {
  try {
    heartbeat_ = start_thread([this, start](const std::stop_token& stop) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any stopping;
      const auto is_done = [&] { return stop.stop_requested(); };
      for (std::int64_t length = 2; !stopping.wait_for(lock, stop, heartbeat_period, is_done);) {
        lock_range(file_, start, length++);
      }
    });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): waiters just leave sooner.
  }
}

}  // namespace kernary
