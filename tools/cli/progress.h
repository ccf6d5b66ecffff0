#pragma once

#include <cstddef>

namespace kernary::cli {

/// A bar on standard error, if that is a terminal.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Erases the bar.
  ~ProgressBar();

  void draw(std::size_t done, std::size_t total);

 private:
  bool is_drawn_ = false;
};

}  // namespace kernary::cli
