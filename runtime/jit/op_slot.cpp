#include "runtime/jit/op_slot.h"

#include "cache/base/fork.h"

namespace kernary {
namespace {

std::uint64_t fresh_id() {
  static std::atomic<std::uint64_t> next = 0;
  return next++;
}

}  // namespace

OpSlot::OpSlot(Resolve resolve)
    : id_(fresh_id()),
      resolve_(std::move(resolve)),
      finder_(resolve_()),
      name_(finder_->op().name()) {}

OpSlot::Version OpSlot::current() {
  const ForkShield shield;
  const std::scoped_lock lock(mutex_);
  if (read_again_) {
    std::shared_ptr<Finder> fresh = resolve_();
    if (fresh->op().source_digest() != finder_->op().source_digest()) {
      finder_ = std::move(fresh);
      id_ = fresh_id();
    }
    read_again_ = false;
  }
  return {id(), finder_};
}

void OpSlot::forget_launches() {
  const std::scoped_lock lock(mutex_);
  id_ = fresh_id();
}

void OpSlot::read_again_next_time() {
  const std::scoped_lock lock(mutex_);
  read_again_ = true;
}

}  // namespace kernary
