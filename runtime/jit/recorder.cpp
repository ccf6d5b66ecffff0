#include "runtime/jit/recorder.h"

#include <fcntl.h>
#include <unistd.h>

#include <map>

#include "cache/base/environment.h"
#include "cache/base/immortal.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

/// Past this the recorder starts afresh, to bound its memory. A repeated line does no harm.
constexpr std::size_t most_remembered = 100'000;

}  // namespace

std::shared_ptr<Recorder> Recorder::open(const std::filesystem::path& path) {
  static std::mutex mutex;
  static Immortal<std::map<std::filesystem::path, std::weak_ptr<Recorder>>> recorders;
  const std::scoped_lock lock(mutex);
  std::weak_ptr<Recorder>& known = recorders.value[std::filesystem::absolute(path)];
  std::shared_ptr<Recorder> recorder = known.lock();
  if (!recorder) known = recorder = std::make_shared<Recorder>(path);
  return recorder;
}

Recorder::Recorder(const std::filesystem::path& path)
    : path_(path), file_(::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (!file_) fail_on_file("record to", path);
  // An editor may have left the last line open.
  char last = '\n';
  const off_t size = ::lseek(file_.get(), 0, SEEK_END);
  if (size > 0 && ::pread(file_.get(), &last, 1, size - 1) == 1 && last != '\n') {
    write_all(file_.get(), "\n");
  }
}

void Recorder::record(const std::string& call) {
  const std::scoped_lock lock(mutex_);
  if (seen_.size() == most_remembered) seen_.clear();
  if (!file_ || !seen_.insert(call).second) return;
  // One write to a file opened for appending is never mixed with another process's.
  if (!write_all(file_.get(), call + "\n")) {
    const std::string cause = std::generic_category().message(errno);
    print_diagnostic(
        fmt::format("warning: recording to {} has stopped: {}", path_.string(), cause));
    file_ = Descriptor();
  }
}

}  // namespace kernary
