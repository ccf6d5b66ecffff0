#include "runtime/lookup/entry_rules.h"

#include "cache/base/hash.h"
#include "cache/base/text.h"
#include "runtime/backends/cuda/gpu.h"

namespace kernary {

bool serves(Candidate& candidate, const Call& call, const EntryRules& rules) {
  return !candidate.stale_source() && rules.mismatches(candidate, call).empty() &&
         candidate.recipe() != nullptr;
}

ThisMachine::ThisMachine(Driver& driver, bool may_compile)
    : driver_(driver), may_compile_(may_compile) {}

std::optional<Target> ThisMachine::target_for(Device device, bool has_bf16_products) const {
  if (device.type == DeviceType::meta) return std::nullopt;
  if (device.type == DeviceType::cuda) return cuda::gpu(device).target();
  return has_bf16_products ? native_for_bf16_ : native_;
}

ThisMachine::Wanted ThisMachine::wanted_for(Device device) const {
  const Target best = target_for(device, false).value();
  Wanted wanted{{best.name()}, driver_.compiler_for(device.type).identity().value_or("")};
  if (device.type != DeviceType::cpu) return wanted;
  for (const Target other : Target::cpu_targets()) {
    const bool is_wanted =
        wanted.compiler.empty() ? host_.can_run(other) : other == native_for_bf16_;
    if (other != best && is_wanted) wanted.targets.push_back(other.name());
  }
  return wanted;
}

std::optional<Difference> ThisMachine::target_mismatch(Target target, Device gpu) const {
  if (target.device_type() == DeviceType::cuda) {
    try {
      const cuda::Gpu& device = cuda::gpu(gpu);
      if (device.target().can_run(target)) return std::nullopt;
      return Difference{"", Field::target, target.name(),
                        fmt::format("{} ({})", device.target().name(), device.name())};
    } catch (const Error& error) {
      return Difference{"", Field::target, target.name(),
                        fmt::format("no usable GPU ({})", error.what())};
    }
  }
  if (host_.can_run(target)) return std::nullopt;
  return Difference{"", Field::target, target.name(),
                    fmt::format("{}, which lacks {}", host_.name(),
                                target.missing_feature().value_or("some of its features"))};
}

std::vector<Difference> ThisMachine::mismatches(const Candidate& candidate,
                                                const Call& call) const {
  const std::optional<Target>& target = candidate.target();
  if (!target) return {};
  const Device device = device_of(call.guard());
  if (auto lacking = target_mismatch(*target, device)) return {std::move(*lacking)};
  if (candidate.bundle() != nullptr) return {};
  // With no compiler installed, whatever the writable cache has is better than nothing.
  const auto& compiler = driver_.compiler_for(target->device_type()).identity();
  if (!compiler || (candidate.entry().format == 1 && !may_compile_)) return {};
  std::vector<Difference> found;
  const Target best = target_for(device, *target != target->plain()).value_or(*target);
  if (*target != best) found.push_back({"", Field::target, target->name(), best.name()});
  if (const std::string& builder = candidate.entry().compiler; builder != *compiler) {
    found.push_back({"", Field::compiler, abbreviated(builder), abbreviated(*compiler)});
  }
  return found;
}

std::vector<Difference> OneTarget::mismatches(const Candidate& candidate,
                                              const Call& /*call*/) const {
  if (!candidate.target() || candidate.entry().target == target_) return {};
  return {{"", Field::target, candidate.entry().target, target_}};
}

}  // namespace kernary
