#include "cache/base/interruption.h"

#include <atomic>

namespace kernary {
namespace {

std::atomic<bool (*)()> check = nullptr;

}  // namespace

void set_interruption_check(bool (*is_interrupted)()) { check = is_interrupted; }

void throw_if_interrupted() {
  const auto is_interrupted = check.load();
  if (is_interrupted != nullptr && is_interrupted()) throw Interrupted();
}

}  // namespace kernary
