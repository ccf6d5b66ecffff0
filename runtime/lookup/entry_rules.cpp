#include "runtime/lookup/entry_rules.h"

#include <algorithm>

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

std::set<std::string> ThisMachine::compilers_for(DeviceType device,
                                                 const SourceSet& with_libraries) const {
  std::set<std::string> identities;
  for (const auto& sources : with_libraries) {
    const auto& identity = driver_.compiler_for(device, sources.get()).identity();
    if (!identity) return {};
    identities.insert(*identity);
  }
  if (const auto& usual = driver_.compiler_for(device).identity()) identities.insert(*usual);
  return identities;
}

ThisMachine::Wanted ThisMachine::wanted_for(const Guard& call, const OpDefinition& op) const {
  const Device device = device_of(call);
  const Target best = kernary::target_for(op.with_libraries(), target_for(device, false).value());
  Wanted wanted{{best.name()}, ""};
  // A graph's parts may have several compilers, and then `mismatches` sorts its entries out.
  if (!op.overloads().front().graph || op.with_libraries().empty() ||
      device.type == DeviceType::cpu)
    wanted.compiler = driver_.compiler_for(device.type, op.sources().get()).identity().value_or("");
  if (device.type != DeviceType::cpu) return wanted;
  // Each target costs a request. A graph can have bf16 tensors that the call does not show.
  bool may_have_bf16 = op.overloads().front().graph != nullptr;
  for_each_tensor(call, [&](const auto& /*name*/, const TensorPattern& each) {
    may_have_bf16 |= each.dtype == DType::bf16;
  });
  for (const Target other : Target::cpu_targets()) {
    const bool is_wanted =
        wanted.compiler.empty() ? host_.can_run(other) : may_have_bf16 && other == native_for_bf16_;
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
  const std::set<std::string> compilers =
      compilers_for(target->device_type(), candidate.with_libraries());
  if (compilers.empty() || (candidate.entry().format == 1 && !may_compile_)) return {};
  std::vector<Difference> found;
  const Target best = kernary::target_for(
      candidate.with_libraries(), target_for(device, *target != target->plain()).value_or(*target));
  if (*target != best) found.push_back({"", Field::target, target->name(), best.name()});
  const std::string& builders = candidate.entry().compiler;
  const auto is_here = [&](std::string_view each) { return compilers.contains(std::string(each)); };
  if (builders.empty() || !std::ranges::all_of(split(builders, ' '), is_here))
    found.push_back({"", Field::compiler, abbreviated(builders), abbreviated(*compilers.begin())});
  return found;
}

std::vector<Difference> OneTarget::mismatches(const Candidate& candidate,
                                              const Call& /*call*/) const {
  // The GPU that is named by sm_90 also runs sm_90a.
  if (!candidate.target() || candidate.entry().target == target_ ||
      candidate.entry().target == target_ + "a")
    return {};
  return {{"", Field::target, candidate.entry().target, target_}};
}

}  // namespace kernary
