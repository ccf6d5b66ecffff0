#include <cstddef>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  kernary::fuzz::KERNARY_FUZZ_TARGET({data, size});
  return 0;
}
