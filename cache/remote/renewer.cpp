#include "cache/remote/renewer.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "cache/base/interruption.h"
#include "cache/base/start_thread.h"

namespace kernary::remote {
namespace {

// These two bound the memory of a process that keeps meeting new calls.
constexpr std::size_t most_waiting_renewals = 10'000;
constexpr std::size_t most_kept_keys = 100'000;
constexpr std::chrono::milliseconds longest_wait_at_exit{250};

void renew_keys(const Renewer::Settings& settings, const Renewer::Keys& keys) {
  std::vector<std::string> names;
  names.reserve(keys.size());
  for (const auto& [key, refill] : keys) names.push_back(key);
  std::vector<Blob> lost;
  for (std::string& key : settings.store->extend(names, settings.expiry)) {
    const Renewer::Refill& refill = keys.at(key);
    std::string value = refill ? refill() : "";
    if (!value.empty()) lost.push_back({std::move(key), std::move(value), settings.expiry});
  }
  settings.store->put(lost);
}

}  // namespace

Renewer::~Renewer() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, longest_wait_at_exit, [&] { return is_idle(); });
}

void Renewer::add(const Settings& settings, std::function<void(Keys&)> list) {
  const std::scoped_lock lock(mutex_);
  try {
    if (!thread_.joinable()) {
      thread_ = start_thread([this, settings](const std::stop_token& stop) {
        const InterruptOnStop interruptible(stop);
        work(settings, stop);
      });
    }
  } catch (const std::system_error&) {
    return;
  }
  if (added_.size() < most_waiting_renewals) added_.push_back(std::move(list));
  changed_.notify_all();
}

void Renewer::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_idle(); });
}

void Renewer::work(const Settings& settings, const std::stop_token& stop) {
  using Clock = std::chrono::steady_clock;
  CircuitBreaker breaker("", settings.retry);
  const auto period = std::max(settings.expiry / 4, interruption_delay);
  auto next_round = Clock::now() + period;
  Keys kept;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait_until(lock, stop, next_round, [&] { return !added_.empty(); });
    if (stop.stop_requested()) return;
    const auto lists = std::exchange(added_, {});
    is_busy_ = true;
    lock.unlock();
    try {
      Keys keys;
      for (const auto& list : lists) list(keys);
      std::erase_if(keys, [&](const auto& item) { return kept.contains(item.first); });
      // The first to come are kept, as those are the kernels that a program loads at its start.
      for (const auto& [key, refill] : keys) {
        if (kept.size() < most_kept_keys) kept.try_emplace(key);
      }
      if (Clock::now() >= next_round) {
        keys.insert(kept.begin(), kept.end());
        next_round = Clock::now() + period;
      }
      if (settings.callers->allows_writes() && breaker.allows_writes()) {
        breaker.attempt([&] { renew_keys(settings, keys); });
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next round tries again.
    }
    lock.lock();
    is_busy_ = false;
    changed_.notify_all();
  }
}

}  // namespace kernary::remote
