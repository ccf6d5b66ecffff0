#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>

// How the library survives a fork. Shared state is changed only under a `ForkShield`, so a child
// finds it whole, with no mutex held. What a child cannot share lives in a `PerProcess`.

namespace kernary {

/// While it lives, a fork on another thread waits. Shields nest, and threads hold them together.
/// Take the shield before any mutex.
class ForkShield {
 public:
  ForkShield();
  ForkShield(const ForkShield&) = delete;
  ForkShield& operator=(const ForkShield&) = delete;
  ~ForkShield();
};

/// Lifts this thread's shields, for a long wait or a call to the host's code. Open it with no mutex
/// held.
class ForkWindow {
 public:
  ForkWindow();
  ForkWindow(const ForkWindow&) = delete;
  ForkWindow& operator=(const ForkWindow&) = delete;
  ~ForkWindow();

 private:
  int shields_;
};

/// Runs an action at each fork, at a moment when no other thread holds a shield.
class ForkHook {
 public:
  enum class When : std::uint8_t { before, in_child };
  struct Action {
    When when;
    std::function<void()> run;
  };

  explicit ForkHook(Action action);
  ForkHook(const ForkHook&) = delete;
  ForkHook& operator=(const ForkHook&) = delete;
  ~ForkHook();

 private:
  std::list<Action>::iterator place_;
};

/// Greater in a child than in its parent.
std::uint64_t fork_generation();

/// A `T` for each process, made on first use: the place for threads, sockets and child processes,
/// with their mutex. A forked child neither uses nor destroys its parent's, so it needs no shield.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (is_ours(held_)) delete held_.load();
  }

  T& operator*() {
    Held* known = held_.load();
    if (is_ours(known)) return known->value;
    auto fresh = std::make_unique<Held>();
    return (held_.compare_exchange_strong(known, fresh.get()) ? fresh.release() : known)->value;
  }
  T* operator->() { return &**this; }

 private:
  struct Held {
    std::uint64_t generation = fork_generation();
    T value;
  };

  static bool is_ours(const Held* held) {
    return held != nullptr && held->generation == fork_generation();
  }

  std::atomic<Held*> held_ = nullptr;
};

}  // namespace kernary
