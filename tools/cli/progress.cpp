#include "tools/cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include "cache/base/files.h"

namespace kernary::cli {

Progress::Progress(std::size_t total)
    : total_(total), visible_(total != 0 && ::isatty(STDERR_FILENO) != 0) {
  draw();
}

Progress::~Progress() {
  if (visible_) write_all(STDERR_FILENO, "\r\x1B[K");
}

void Progress::advance() {
  const std::scoped_lock lock(mutex_);
  ++done_;
  draw();
}

void Progress::draw() const {
  if (!visible_) return;
  constexpr std::size_t width = 30;
  const std::string filled(width * done_ / total_, '#');
  write_all(STDERR_FILENO, fmt::format("\r[{:<{}}] {}/{} kernels", filled, width, done_, total_));
}

}  // namespace kernary::cli
