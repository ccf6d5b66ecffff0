#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "cache/store/local_cache.h"
#include "cache/store/store.h"
#include "cache/store/weights_file.h"
#include "compiler/codegen/program.h"

namespace kernary {

/// Maps and checks each file of weights once, and keeps it mapped. Safe to share between threads.
/// Call it with no mutex held, since it lets forks through while it reads.
class WeightsLoader {
 public:
  using Shared = std::shared_ptr<const MappedWeights>;

  /// Both must outlive it.
  WeightsLoader(LocalCache& cache, std::span<const std::unique_ptr<Store>> bundles)
      : cache_(cache), bundles_(bundles) {}

  /// Throws, naming the file, if the bundle's weights are missing, damaged or mismatched.
  Shared load_from(Store& bundle, const std::string& key);
  /// From the writable cache, else from any bundle. Null if none has a sound copy.
  Shared find(const std::string& key);
  /// Packs them into the writable cache, unless another thread or process does so first.
  Shared pack(const PackedWeights& weights);

 private:
  Shared loaded(const std::string& key);
  Shared keep(const std::string& key, MappedWeights weights);

  LocalCache& cache_;
  std::span<const std::unique_ptr<Store>> bundles_;
  std::mutex mutex_;
  std::map<std::string, Shared> loaded_;
};

}  // namespace kernary
