#pragma once

#include <array>
#include <string>

#include "cache/store/local_cache.h"

// Numbered entries, each with an artifact of its own, for tests that need no compiler.

namespace kernary::test {

inline constexpr const char* cache_file = "cache/cache-v2.sqlite";

inline Artifact numbered_artifact(int number) {
  return {.key = "artifact-" + std::to_string(number),
          .image = std::string(10'000, static_cast<char>(number))};
}

inline void insert_numbered(LocalCache& cache, int number) {
  const Artifact artifact = numbered_artifact(number);
  cache.insert({.op = "op", .key = {1, 1, number}, .artifact = artifact.key},
               std::array{&artifact});
}

inline std::vector<Entry> numbered_entries(LocalCache& cache, int number) {
  return cache.entries([&](Store& store) { return store.entries_at({1, 1, number}); });
}

/// Whether both the entry and its artifact are there. It does not count as a use.
inline bool holds_numbered(LocalCache& cache, int number) {
  const Artifact expected = numbered_artifact(number);
  const std::optional<Artifact> found = cache.artifact(expected.key);
  return numbered_entries(cache, number).size() == 1 && found && found->image == expected.image;
}

}  // namespace kernary::test
