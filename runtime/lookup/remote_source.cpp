#include "runtime/lookup/remote_source.h"

#include "cache/base/text.h"
#include "runtime/lookup/cache_source.h"

namespace kernary {

void RemoteSource::search(const Lookup& lookup, const Usable& usable, std::optional<Found>& best) {
  if (best) return;
  const Device device = device_of(lookup.call().guard());
  if (device.type == DeviceType::meta) return;
  if (lookup.polls() && asked_.contains_else_add(lookup.exact_text())) return;
  const auto [targets, compiler] = machine_.wanted_for(lookup.call().guard(), op_);
  std::vector<Entry> entries =
      remote_.entries(lookup.exact_text(), op_.source_digest(), targets, compiler);
  for (const auto& candidate : read_candidates(std::move(entries), op_, this)) {
    if (offer(candidate, lookup.call(), usable, best)) return;
  }
}

std::optional<std::vector<const Code*>> RemoteSource::load(const Entry& entry, CodeLoader& loader) {
  const std::vector<std::string> keys = entry.artifacts();
  const std::vector<std::optional<Artifact>> fetched = remote_.artifacts(keys);
  std::vector<const Artifact*> artifacts;
  std::vector<const Code*> code;
  for (const std::optional<Artifact>& artifact : fetched) {
    if (!artifact || artifact->target != entry.target) return std::nullopt;
    artifacts.push_back(&*artifact);
    code.push_back(&loader.load(*artifact));
  }
  cache_.insert(entry, artifacts);
  if (log_) log_(fmt::format("fetched from {}: {}", name(), entry.guard));
  return code;
}

void RemoteSource::note_use(const Entry& entry) { keep_on_remote(remote_, cache_, entry); }

}  // namespace kernary
