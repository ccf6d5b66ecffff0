#include "tools/cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include "cache/base/files.h"

namespace kernary::cli {

ProgressBar::~ProgressBar() {
  if (is_drawn_) write_all(STDERR_FILENO, "\r\x1B[K");
}

void ProgressBar::draw(std::size_t done, std::size_t total) {
  if (total == 0 || ::isatty(STDERR_FILENO) == 0) return;
  constexpr std::size_t width = 30;
  const std::string filled(width * done / total, '#');
  write_all(STDERR_FILENO, fmt::format("\r[{:<{}}] {}/{} kernels", filled, width, done, total));
  is_drawn_ = true;
}

}  // namespace kernary::cli
