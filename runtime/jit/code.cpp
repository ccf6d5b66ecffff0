#include "runtime/jit/code.h"

namespace kernary {

Code::Code(const Artifact& artifact) : key_(artifact.key) {
  if (Target::parse(artifact.target).device_type() == DeviceType::cuda) {
    gpu_image_ = artifact.image;
  } else {
    image_.emplace(artifact.image);
  }
}

const Code* CodeLoader::load(const std::string& key,
                             const std::function<std::optional<Artifact>()>& fetch) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = loaded_.find(key); found != loaded_.end()) return &found->second;
  }
  const std::optional<Artifact> artifact = fetch();
  if (!artifact || artifact->damaged) return nullptr;
  const std::scoped_lock lock(mutex_);
  return &loaded_.try_emplace(key, *artifact).first->second;
}

}  // namespace kernary
