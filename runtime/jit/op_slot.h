#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "runtime/lookup/finder.h"

namespace kernary {

/// What an `Op` points to. Its sources are read once, and again only after a failed compile, so
/// that a mended file runs. Safe to share between threads.
class OpSlot {
 public:
  using Resolve = std::function<std::shared_ptr<Finder>()>;

  struct Version {
    std::uint64_t id;  ///< Never the same for two ops or two sources.
    std::shared_ptr<Finder> finder;
  };

  explicit OpSlot(Resolve resolve);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::uint64_t id() const { return id_.load(std::memory_order_relaxed); }
  Version current();
  void read_again_next_time();
  /// Changes the id, so that each thread looks its calls up again. It costs a hit nothing.
  void forget_launches();

 private:
  std::atomic<std::uint64_t> id_;
  Resolve resolve_;
  std::mutex mutex_;
  std::shared_ptr<Finder> finder_;
  std::string name_;
  bool read_again_ = false;
};

}  // namespace kernary
