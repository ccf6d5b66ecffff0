#include "runtime/jit/background.h"

#include <algorithm>
#include <system_error>

#include "cache/base/interruption.h"
#include "cache/base/start_thread.h"

namespace kernary {
namespace {

std::exception_ptr run_unlocked(const std::function<void()>& job,
                                std::unique_lock<std::mutex>& lock) {
  std::exception_ptr failure;
  lock.unlock();
  try {
    job();
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  return failure;
}

}  // namespace

void Background::wake() {
  if (!thread_.joinable()) {
    thread_ = start_thread([this](const std::stop_token& stop) { work(stop); });
  }
  changed_.notify_all();
}

void Background::start(const std::string& key, std::function<void()> job) {
  const std::scoped_lock lock(mutex_);
  if (const auto failure = failures_.extract(key)) std::rethrow_exception(failure.mapped());
  if (std::ranges::any_of(queue_, [&](const auto& queued) { return queued.first == key; })) return;
  wake();
  queue_.emplace_back(key, std::move(job));
}

void Background::start_optional(const std::string& key, std::function<void()> job, bool is_lazy) {
  const std::scoped_lock lock(mutex_);
  const bool is_new = optional_keys_.insert(key).second;
  if (is_new) optional_queue_.emplace_back(Clock::now() + delay_of_optional_jobs, std::move(job));
  if (!is_new || !is_lazy || thread_.joinable()) wake_for_optional_jobs();
}

void Background::wake_for_optional_jobs() {
  try {
    if (!optional_queue_.empty()) wake();
  } catch (const std::system_error&) {
    optional_queue_.clear();
  }
}

bool Background::is_dormant() {
  const std::scoped_lock lock(mutex_);
  return !optional_queue_.empty() && !thread_.joinable();
}

void Background::wait() {
  Lock lock(mutex_);
  wake_for_optional_jobs();
  while (!queue_.empty() || !optional_queue_.empty()) {
    if (!optional_queue_.empty()) optional_queue_.front().first = {};
    changed_.notify_all();
    changed_.wait_for(lock, interruption_delay);
    lock.unlock();
    throw_if_interrupted();
    lock.lock();
  }
}

void Background::work(const std::stop_token& stop) {
  Lock lock(mutex_);
  const auto optional_job_is_due = [&] {
    return !optional_queue_.empty() && optional_queue_.front().first <= Clock::now();
  };
  while (!stop.stop_requested()) {
    if (!queue_.empty()) {
      run_next(lock);
    } else if (optional_job_is_due()) {
      run_next_optional(lock, stop);
    } else if (optional_queue_.empty()) {
      changed_.wait(lock, stop, [&] { return !queue_.empty() || !optional_queue_.empty(); });
    } else {
      const Clock::time_point due = optional_queue_.front().first;
      changed_.wait_until(lock, stop, due,
                          [&] { return !queue_.empty() || optional_job_is_due(); });
    }
  }
}

void Background::run_next(Lock& lock) {
  const auto& [key, job] = queue_.front();
  if (auto failure = run_unlocked(job, lock)) failures_[key] = std::move(failure);
  queue_.pop_front();
  changed_.notify_all();
}

void Background::run_next_optional(Lock& lock, const std::stop_token& stop) {
  const InterruptOnStop interruptible(stop);
  run_unlocked(optional_queue_.front().second, lock);
  optional_queue_.pop_front();
  changed_.notify_all();
}

}  // namespace kernary
