#include "compiler/workers/llvm/machine.h"

#include "cache/base/text.h"
#include "cache/types/target.h"

namespace kernary::worker {

Machine Machine::named(const std::string& name) {
  const std::optional<Target> target = Target::find(name);
  if (!target || target->device_type() != DeviceType::cpu) fail("LLVM has no target {}", name);
  Machine machine{name, "aarch64-unknown-linux-gnu", "generic", "", {}};
  FeatureSet implied;
  if (target->family() == Target::Family::x86_64) {
    machine.triple = "x86_64-unknown-linux-gnu";
    machine.cpu = fmt::format("x86-64-v{}", target->level());
    implied = Target::parse(machine.cpu).features();
    // LLVM would keep to 256 bits, for the sake of the first chips that slowed down at 512.
    const int width = implied.has(Feature::avx512f) ? 512 : 256;
    machine.options = {fmt::format("-mprefer-vector-width={}", width)};
  }
  for (const std::string_view feature : target->features().names_beyond(implied)) {
    machine.features += fmt::format("{}+{}", machine.features.empty() ? "" : ",", feature);
    machine.options.insert(machine.options.end(), {"-target-feature", fmt::format("+{}", feature)});
  }
  return machine;
}

}  // namespace kernary::worker
