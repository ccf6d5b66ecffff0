// docs/performance.md says what each benchmark measures.

#include <cstdlib>
#include <iostream>

#include "tools/bench/bench.h"

int main(int count, char** words) try {
  namespace fs = std::filesystem;
  if (count == 3 && std::string_view(words[1]) == "--first-call") {
    kernary::bench::measure_first_call(words[2]);
    return 0;
  }
  benchmark::Initialize(&count, words);
  if (benchmark::ReportUnrecognizedArguments(count, words)) return 2;
  std::string folder = fs::temp_directory_path() / "kernary-bench-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) throw std::runtime_error("cannot create " + folder);
  fs::current_path(folder);
  ::setenv("KERNARY_CACHE_DIR", "cache", 1);  // NOLINT(concurrency-mt-unsafe): no thread runs yet.
  benchmark::RunSpecifiedBenchmarks();
  fs::remove_all(folder);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
