#include "runtime/jit/background.h"

#include <algorithm>

#include "cache/base/interruption.h"
#include "cache/base/start_thread.h"

namespace kernary {

Background::~Background() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Background::start(const std::string& key, std::function<void()> job) {
  const std::scoped_lock lock(mutex_);
  if (const auto failure = failures_.extract(key)) std::rethrow_exception(failure.mapped());
  if (std::ranges::any_of(queue_, [&](const auto& queued) { return queued.first == key; })) return;
  if (!thread_.joinable()) thread_ = start_thread([this] { work(); });
  queue_.emplace_back(key, std::move(job));
  changed_.notify_all();
}

void Background::wait() {
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, interruption_delay, [&] { return queue_.empty(); })) {
    lock.unlock();
    throw_if_interrupted();
    lock.lock();
  }
}

void Background::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const auto& [key, job] = queue_.front();
    std::exception_ptr failure;
    lock.unlock();
    try {
      job();
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure) failures_[key] = std::move(failure);
    queue_.pop_front();
    changed_.notify_all();
  }
}

}  // namespace kernary
