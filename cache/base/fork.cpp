#include "cache/base/fork.h"

#include <pthread.h>

#include <mutex>
#include <utility>

#include "cache/base/immortal.h"

namespace kernary {
namespace {

/// It prefers the writer, so that busy threads cannot put a fork off for ever.
constexpr pthread_rwlock_t open_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

/// Shields hold it for reading, and a fork for writing.
pthread_rwlock_t fork_gate = open_gate;
thread_local int shields_held = 0;
std::uint64_t forks_survived = 0;

struct ForkHooks {
  std::mutex mutex;
  std::list<ForkHook::Action> actions;
};

/// Call it only with the gate held.
ForkHooks& fork_hooks() {
  static Immortal<ForkHooks> hooks;
  return hooks.value;
}

void run_fork_hooks(ForkHook::When when) {
  ++shields_held;  // A shield that a hook takes must not wait for this very fork.
  for (const ForkHook::Action& action : fork_hooks().actions) {
    if (action.when == when) action.run();
  }
  --shields_held;
}

void before_fork() {
  if (shields_held > 0) ::pthread_rwlock_unlock(&fork_gate);
  ::pthread_rwlock_wrlock(&fork_gate);
  run_fork_hooks(ForkHook::When::before);
}

void after_fork_in_parent() {
  ::pthread_rwlock_unlock(&fork_gate);
  if (shields_held > 0) ::pthread_rwlock_rdlock(&fork_gate);
}

void after_fork_in_child() {
  ++forks_survived;
  run_fork_hooks(ForkHook::When::in_child);
  fork_gate = open_gate;  // Unlocking would let in waiters that the child does not have.
  if (shields_held > 0) ::pthread_rwlock_rdlock(&fork_gate);
}

[[maybe_unused]] const int fork_handlers_registered =
    ::pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

ForkShield::ForkShield() {
  if (shields_held++ == 0) ::pthread_rwlock_rdlock(&fork_gate);
}

ForkShield::~ForkShield() {
  if (--shields_held == 0) ::pthread_rwlock_unlock(&fork_gate);
}

ForkWindow::ForkWindow() : shields_(std::exchange(shields_held, 0)) {
  if (shields_ > 0) ::pthread_rwlock_unlock(&fork_gate);
}

ForkWindow::~ForkWindow() {
  if (shields_ > 0) ::pthread_rwlock_rdlock(&fork_gate);
  shields_held = shields_;
}

ForkHook::ForkHook(Action action) {
  const ForkShield shield;
  auto& [mutex, actions] = fork_hooks();
  const std::scoped_lock lock(mutex);
  place_ = actions.insert(actions.end(), std::move(action));
}

ForkHook::~ForkHook() {
  const ForkShield shield;
  auto& [mutex, actions] = fork_hooks();
  const std::scoped_lock lock(mutex);
  actions.erase(place_);
}

std::uint64_t fork_generation() { return forks_survived; }

}  // namespace kernary
