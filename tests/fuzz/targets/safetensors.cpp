#include "compiler/frontend/safetensors.h"

#include "tests/fuzz/harness.h"
#include "tests/fuzz/targets.h"

namespace kernary::fuzz {

bool safetensors(std::string_view input) {
  const auto bytes = unless_refused([&] {
    const Safetensors file(MemoryFile(input).path());
    const Safetensors::Entry& entry = file["w"];
    auto expected = static_cast<long double>(size_of(entry.dtype));
    for (const std::int64_t size : entry.sizes) expected *= size;
    promise(expected == entry.bytes, "a tensor's bytes agree with its shape", input);
    return file.read(entry);
  });
  promise(!bytes || input.find(*bytes) != std::string_view::npos, "a tensor is from the file",
          input);
  return bytes.has_value();
}

}  // namespace kernary::fuzz
