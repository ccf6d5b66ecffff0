// Times a one-element add into `out`, beside libtorch's. latency_hits.py builds and runs it.
//
//     hits CACHE_FOLDER THREADS...

#include <ATen/ops/add.h>
#include <ATen/ops/full.h>
#include <kernary/kernary.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <functional>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

using Barrier = std::barrier<>;

template <class Call>
double seconds_a_call(Barrier& all_ready, int count, const float* sum, Call call) {
  call();
  if (*sum != 3) throw std::runtime_error("a wrong sum");
  all_ready.arrive_and_wait();
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}

double time_kernary(const kernary::Op& add, Barrier& all_ready) {
  std::array<float, 3> numbers = {1, 2, 0};
  const kernary::TensorView a(numbers.data(), {1});
  const kernary::TensorView b(&numbers[1], {1});
  const kernary::TensorView c(&numbers[2], {1});
  return seconds_a_call(all_ready, 300'000, &numbers[2], [&] { add(a, b, kernary::out(c)); });
}

double time_libtorch(Barrier& all_ready) {
  const at::Tensor a = at::full({1}, 1.0F);
  const at::Tensor b = at::full({1}, 2.0F);
  at::Tensor c = at::full({1}, 0.0F);
  return seconds_a_call(all_ready, 20'000, c.data_ptr<float>(), [&] { at::add_out(c, a, b); });
}

/// The slowest thread's time, with all of them calling at once.
template <class Time>
double on_threads(int count, Time time) {
  Barrier all_ready(count);
  std::vector<double> seconds(count);
  std::vector<std::jthread> threads;
  for (double& own : seconds) threads.emplace_back([&] { own = time(all_ready); });
  threads.clear();
  return std::ranges::max(seconds);
}

}  // namespace

int main(int count, char** words) {
  const kernary::Op add = kernary::Cache({.dir = words[1]}).op("add");
  for (const char* start = "["; const char* word : std::span(words, count).subspan(2)) {
    const int threads = std::stoi(word);
    double ours = 1;
    double theirs = 1;
    for (int turn = 0; turn < 50; ++turn) {
      ours = std::min(ours, on_threads(threads, std::bind_front(time_kernary, add)));
      theirs = std::min(theirs, on_threads(threads, time_libtorch));
    }
    std::cout << std::exchange(start, ",") << R"({"threads": )" << threads << R"(, "kernary": )"
              << ours << R"(, "libtorch": )" << theirs << "}";
  }
  std::cout << "]\n";
}
