#pragma once

#include <cstdint>
#include <functional>

namespace kernary::cpu {

using Work = std::function<void(std::int64_t begin, std::int64_t end)>;

/// Shares `count` units of work among up to `threads` threads, this one included.
///
/// The process has one pool, started on first use and again in a forked child. A call that finds it
/// busy does all its own work. It is our own because pthreadpool's symbols clash with PyTorch's
/// copy, and neither OpenMP nor TBB survives a fork.
void run_on_pool(std::int64_t count, std::int64_t grain, int threads, const Work& work);

}  // namespace kernary::cpu
