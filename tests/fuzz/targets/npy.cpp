#include "runtime/samples/npy.h"

#include "runtime/samples/elements.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/targets.h"

namespace kernary::fuzz {

bool npy(std::string_view input) {
  const auto tensor = unless_refused([&] { return read_npy(MemoryFile(input).path()); });
  if (!tensor) return false;
  std::size_t bytes = 0;
  for_each_element(*tensor, [&](const char* element) {
    promise(input.find(*element) != std::string_view::npos, "an element is from the file", input);
    bytes += size_of(tensor->dtype());
  });
  promise(bytes < input.size(), "the elements fit in the file", input);
  return true;
}

}  // namespace kernary::fuzz
