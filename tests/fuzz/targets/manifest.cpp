#include <kernary/bundle.h>

#include <algorithm>

#include "tests/fuzz/harness.h"
#include "tests/fuzz/targets.h"

namespace kernary::fuzz {

bool manifest(std::string_view input) {
  const auto read = unless_refused([&] { return read_manifest(MemoryFile(input).path()); });
  if (!read) return false;
  const std::size_t lines = 1 + std::ranges::count(input, '\n') + std::ranges::count(input, '\r');
  std::size_t previous = 1;
  for (const Manifest::Item& item : read->calls) {
    promise(previous <= item.line && item.line <= lines, "calls have their lines", item.text);
    previous = item.line;
  }
  return true;
}

}  // namespace kernary::fuzz
