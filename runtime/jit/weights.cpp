#include "runtime/jit/weights.h"

#include "cache/base/fork.h"
#include "cache/base/hash.h"
#include "cache/base/text.h"
#include "compiler/driver/worker.h"

namespace kernary {

WeightsLoader::Shared WeightsLoader::loaded(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = loaded_.find(key);
  return found != loaded_.end() ? found->second : nullptr;
}

WeightsLoader::Shared WeightsLoader::keep(const std::string& key, MappedWeights weights) {
  const std::scoped_lock lock(mutex_);
  return loaded_.try_emplace(key, std::make_shared<const MappedWeights>(std::move(weights)))
      .first->second;
}

WeightsLoader::Shared WeightsLoader::load_from(Store& bundle, const std::string& key) {
  if (Shared known = loaded(key)) return known;
  const std::optional<WeightsRecord> record = bundle.weights(key);
  if (!record) {
    fail(ErrorCode::damaged, "{} has lost the record of its weights {}; build it again",
         bundle.name(), abbreviated(key));
  }
  const auto map = [&] {
    const ForkWindow window;
    const bool is_signed = !record->origin.empty();
    return MappedWeights(bundle.weights_path(*record), *record,
                         is_signed ? MappedWeights::Check::digest : MappedWeights::Check::checksum);
  };
  return keep(key, map());
}

WeightsLoader::Shared WeightsLoader::find(const std::string& key) {
  if (Shared known = loaded(key)) return known;
  if (auto cached = cache_.weights(key)) return keep(key, std::move(*cached));
  for (const auto& bundle : bundles_) {
    try {
      if (bundle->weights(key)) return load_from(*bundle, key);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the bundle's own entries report it.
    }
  }
  return nullptr;
}

WeightsLoader::Shared WeightsLoader::pack(const PackedWeights& weights) {
  const std::string& key = weights.key();
  if (Shared known = loaded(key)) return known;
  const std::unique_ptr<FileLock> turn = cache_.lock("weights " + key, compile_time_limit());
  if (Shared stored = find(key)) return stored;
  return keep(key, cache_.insert_weights(key, [&](const ByteSink& sink) { weights.write(sink); }));
}

}  // namespace kernary
