#pragma once

#include <cstddef>
#include <mutex>

namespace kernary::cli {

/// A bar on standard error, if that is a terminal. Safe to share between threads.
class Progress {
 public:
  explicit Progress(std::size_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Erases the bar.
  ~Progress();

  void advance();

 private:
  void draw() const;

  std::mutex mutex_;
  std::size_t total_;
  std::size_t done_ = 0;
  bool visible_;
};

}  // namespace kernary::cli
