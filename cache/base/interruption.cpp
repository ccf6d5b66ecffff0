#include "cache/base/interruption.h"

#include <atomic>
#include <utility>

namespace kernary {
namespace {

std::atomic<bool (*)()> check = nullptr;
thread_local const InterruptOnStop* innermost_stop = nullptr;

}  // namespace

void set_interruption_check(bool (*is_interrupted)()) { check = is_interrupted; }

InterruptOnStop::InterruptOnStop(std::stop_token stop)
    : stop_(std::move(stop)), outer_(std::exchange(innermost_stop, this)) {}

InterruptOnStop::~InterruptOnStop() { innermost_stop = outer_; }

void throw_if_interrupted() {
  for (const InterruptOnStop* each = innermost_stop; each != nullptr; each = each->outer_) {
    if (each->stop_.stop_requested()) throw Interrupted();
  }
  const auto is_interrupted = check.load();
  if (is_interrupted != nullptr && is_interrupted()) throw Interrupted();
}

}  // namespace kernary
