#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace kernary {

/// Starts a thread that takes no signals, so that the host's handlers run on the host's threads.
/// `work` may take a `std::stop_token`. Throws `std::system_error` if there is no thread to be had.
template <class Work>
std::jthread start_thread(Work work) {
  struct Mask {
    sigset_t before{};
    ~Mask() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } mask;
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &mask.before);
  return std::jthread(std::move(work));
}

}  // namespace kernary
