#include "compiler/workers/llvm/machine.h"

#include <stdexcept>

namespace kernary::worker {

Machine Machine::named(const std::string& target) {
  if (target == "aarch64") {
    return {target, "aarch64-unknown-linux-gnu", "generic", "+neon", {"-target-feature", "+neon"}};
  }
  if (!target.starts_with("x86-64-v")) throw std::runtime_error("LLVM has no target " + target);
  // LLVM would keep v4 to 256 bits, for the sake of the first chips that slowed down at 512.
  const std::string width = target == "x86-64-v4" ? "512" : "256";
  return {target, "x86_64-unknown-linux-gnu", target, "", {"-mprefer-vector-width=" + width}};
}

}  // namespace kernary::worker
