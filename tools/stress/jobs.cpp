#include "tools/stress/jobs.h"

#include <kernary/kernary.h>

#include <numeric>
#include <random>
#include <thread>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/store/local_cache.h"

namespace kernary::stress {
namespace {

constexpr std::chrono::milliseconds max_age{3000};
constexpr std::int64_t small_cap = 200'000;

/// A call is a number: its low bits give a factor, which is built into the code, and the rest a
/// size.
constexpr std::int64_t factors = 64;
constexpr std::int64_t distinct_calls = 1 << 18;
/// Then the callers all move on to new code together.
constexpr std::int64_t calls_per_factor = 500;

Cache open_cache(const char* folder, OnMiss on_miss, std::uint64_t max_bytes = 0) {
  return Cache(
      {.dir = folder, .kernels = {"times.cpp"}, .on_miss = on_miss, .cache_size = max_bytes});
}

void call_and_check(const Cache& cache, std::int64_t call) {
  const std::int64_t factor = 2 + (call % factors);
  const std::int64_t size = 100 + (call / factors);
  std::vector<std::int64_t> numbers(size);
  std::iota(numbers.begin(), numbers.end(), call);
  const Tensor result = cache.op("times")(TensorView(numbers.data(), {size}), factor);
  for (std::int64_t i = 0; i < size; ++i) {
    if (const std::int64_t value = result.data<std::int64_t>()[i]; value != numbers[i] * factor) {
      fail("wrong result: {} times {} gave {}", numbers[i], factor, value);
    }
  }
}

/// A new cache remembers nothing, so it reads both the entry and the code from the file.
bool is_stored(std::int64_t call) {
  try {
    call_and_check(open_cache(cache_folders[0], OnMiss::error), call);
    return true;
  } catch (const MissError&) {
    return false;
  }
}

void expect_stored(Ledger& ledger, std::int64_t commit) {
  const auto is_young = [&] {
    return milliseconds_now() - (commit / distinct_calls) < max_age.count();
  };
  if (!is_young()) return;
  if (is_stored(commit % distinct_calls)) {
    ++ledger.entries_found_again;
  } else if (is_young()) {
    fail("lost entry: call {} was committed, and is gone", commit % distinct_calls);
  }
}

}  // namespace

std::int64_t milliseconds_now() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

void write_kernel_file() {
  replace_file("times.cpp",
               "#pragma kernary elementwise times(Tensor x, int k)\n"
               "i64 times(i64 x, i64 k) { return x * k; }\n");
}

void make_calls(Ledger& ledger, int number) {
  std::mt19937 random(std::random_device{}());
  const Cache aged = open_cache(cache_folders[0], OnMiss::compile);
  const Cache capped = open_cache(cache_folders[1], OnMiss::compile, small_cap);
  const auto compiles = [&] { return aged.stats().compiles + capped.stats().compiles; };
  do {
    const std::int64_t call = (random() % (distinct_calls / factors) * factors) +
                              (ledger.calls / calls_per_factor % factors);
    const std::uint64_t compiles_before = compiles();
    const std::uint64_t misses_before = aged.stats().misses;
    const std::int64_t commit = (milliseconds_now() * distinct_calls) + call;
    call_and_check(aged, call);
    if (aged.stats().misses > misses_before) {
      ledger.commits[random() % ledger.commits.size()] = commit;
    }
    call_and_check(capped, call % (factors * 256));
    expect_stored(ledger, ledger.commits[random() % ledger.commits.size()]);
    ledger.calls += 2;
    ledger.compiles += compiles() - compiles_before;
    ledger.last_step[number] = milliseconds_now();
  } while (!ledger.is_over);
}

void collect_garbage(Ledger& ledger) {
  std::mt19937 random(std::random_device{}());
  do {
    ledger.entries_removed += LocalCache(cache_folders[0]).trim(std::nullopt, max_age).entries;
    LocalCache capped(cache_folders[1]);
    ledger.entries_removed +=
        (random() % 8 == 0 ? capped.clear() : capped.trim(small_cap / 2, std::nullopt)).entries;
    ledger.last_step.back() = milliseconds_now();
    std::this_thread::sleep_for(std::chrono::milliseconds(random() % 50));
  } while (!ledger.is_over);
}

void check_cache(const char* folder) {
  const auto store = Store::open_cache(LocalCache(folder).file());
  for (const std::string& damage : store->structural_damage()) fail("{}: {}", folder, damage);
  store->for_each_entry([&](const Entry& entry) {
    const std::optional<Artifact> artifact = store->artifact(entry.artifact);
    if (entry.damaged || !artifact || artifact->damaged) {
      fail("{}: the entry {} or its artifact is damaged or missing", folder, entry.guard);
    }
  });
}

}  // namespace kernary::stress
