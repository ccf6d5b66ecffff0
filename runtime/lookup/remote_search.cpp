#include "runtime/lookup/remote_search.h"

#include "cache/guard/notation.h"

namespace kernary {

std::optional<Found> RemoteSearch::find(const OpDefinition& op, const Schema& schema,
                                        const Call& call, const Usable& usable, bool polls) {
  const Device device = device_of(call.guard());
  if (remote_ == nullptr || device.type == DeviceType::meta) return std::nullopt;
  const std::string guard = to_string(with_number_kinds(call.guard(), schema));
  if (polls && asked_.contains_else_add(guard)) return std::nullopt;

  const auto [targets, compiler] = machine_.wanted_for(device);
  std::vector<Entry> entries = remote_->entries(guard, op.source_digest(), targets, compiler);
  for (const auto& candidate : read_candidates(std::move(entries), op, nullptr)) {
    candidate->remote = remote_;
    auto symbols = match(candidate->guard(), call);
    if (symbols && serves(*candidate, call, machine_) && usable(*candidate)) {
      return Found{candidate, std::move(*symbols)};
    }
  }
  return std::nullopt;
}

}  // namespace kernary
