// The writable cache with 100,000 entries, beside one with 100. A speedup of 1 means flat.
// Also the check of a model's weights.

#include <fmt/format.h>

#include <array>
#include <fstream>
#include <random>

#include "cache/base/hash.h"
#include "cache/store/local_cache.h"
#include "tools/bench/bench.h"

namespace kernary::bench {
namespace {

/// Its rows are as large as those of elementwise ops, with 50 entries to an artifact.
class FilledCache {
 public:
  FilledCache(const std::string& folder, std::int64_t entries) : folder_(folder) {
    std::filesystem::remove_all(folder);
    cache_.emplace(folder);
    while (count_ < entries) insert();
  }

  void cap_at_its_size() {
    const std::filesystem::path file = cache_->file();
    cache_.reset();
    cache_.emplace(folder_, std::filesystem::file_size(file));
  }

  void insert() {
    const Artifact artifact{.key = Hasher().add(count_ / 50).digest(),
                            .image = std::string(4000, 'i')};
    cache_->insert({.op = "add",
                    .key = numbered_key(count_),
                    .guard = fmt::format("add(f32[{0}], f32[{0}], alpha=int)", count_),
                    .source = artifact.key,
                    .compiler = artifact.key,
                    .recipe = std::string(400, 'r'),
                    .artifact = artifact.key},
                   std::array{&artifact});
    ++count_;
  }

  void look_up() {
    const GuardKey key = numbered_key(static_cast<std::int64_t>(random_() % count_));
    const auto entries = cache_->entries([&](Store& store) { return store.entries_at(key); });
    benchmark::DoNotOptimize(cache_->artifact(entries.at(0).artifact).value());
  }

 private:
  static GuardKey numbered_key(std::int64_t number) {
    return {1, 3, Hasher().add(number).checksum()};
  }

  std::string folder_;
  std::optional<LocalCache> cache_;
  std::int64_t count_ = 0;
  std::mt19937 random_;
};

FilledCache& large_cache() {
  static FilledCache cache("large", 100'000);
  return cache;
}

void look_up_among_100000_beside_100(benchmark::State& state) {
  FilledCache small("small", 100);
  compare(state, [] { large_cache().look_up(); }, [&] { small.look_up(); });
}
BENCHMARK(look_up_among_100000_beside_100)
    ->UseManualTime()
    ->Iterations(5000)
    ->Unit(benchmark::kMicrosecond);

void insert_among_100000_beside_100(benchmark::State& state) {
  FilledCache small("small", 100);
  compare(state, [] { large_cache().insert(); }, [&] { small.insert(); });
}
BENCHMARK(insert_among_100000_beside_100)
    ->UseManualTime()
    ->Iterations(100)
    ->Unit(benchmark::kMicrosecond);

/// Runs this long take in the checkpoints and evictions that a median of single inserts leaves out.
void insert_2000_at_the_cap_beside_a_new_cache(benchmark::State& state) {
  large_cache().cap_at_its_size();
  const auto insert_many = [] {
    for (int i = 0; i < 2000; ++i) large_cache().insert();
  };
  compare(state, insert_many, [] { FilledCache("small", 2000); });
}
BENCHMARK(insert_2000_at_the_cap_beside_a_new_cache)
    ->UseManualTime()
    ->Iterations(7)
    ->Unit(benchmark::kMillisecond);

/// Beside reading the file into memory, which a runtime that maps nothing must do unchecked.
void check_100_mb_of_weights_beside_reading_them(benchmark::State& state,
                                                 MappedWeights::Check check) {
  const WeightsRecord record = write_weights("", "key", [](const ByteSink& sink) {
    for (int i = 0; i < 100; ++i) sink(std::string(1'000'000, static_cast<char>(i)));
  });
  const std::string file = weights_file_name(record);
  const auto read = [&] {
    const auto bytes = std::make_unique_for_overwrite<char[]>(record.bytes);
    std::ifstream(file).read(bytes.get(), record.bytes);
  };
  compare(state, [&] { const MappedWeights checked(file, record, check); }, read);
}
BENCHMARK_CAPTURE(check_100_mb_of_weights_beside_reading_them, checksum,
                  MappedWeights::Check::checksum)
    ->UseManualTime()
    ->Iterations(9)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(check_100_mb_of_weights_beside_reading_them, digest, MappedWeights::Check::digest)
    ->UseManualTime()
    ->Iterations(9)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace kernary::bench

int main(int count, char** words) { return kernary::bench::run_all(count, words); }
