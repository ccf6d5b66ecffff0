#include "runtime/jit/code.h"

#include "cache/base/fork.h"

namespace kernary {

Code::Code(const Artifact& artifact) : key_(artifact.key) {
  if (Target::parse(artifact.target).device_type() == DeviceType::cuda) {
    gpu_image_ = artifact.image;
    listed_ = listed_functions(gpu_image_);
  } else {
    image_.emplace(artifact.image, key_);
  }
}

cuda::Handle Code::cuda_function(cuda::Gpu& gpu, const std::string& name) const {
  const ForkWindow window;  // Loading a module can take seconds, and a child cannot use the GPU.
  const ListedFunction* own = listed(name);
  if (own == nullptr) return gpu.function(key_, gpu_image_, name);
  return gpu.function(key_ + name, own->module, own->symbol);
}

const ListedFunction* Code::listed(const std::string& name) const {
  const auto found = listed_.find(name);
  return found != listed_.end() ? &found->second : nullptr;
}

const Code* CodeLoader::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = loaded_.find(key);
  return found != loaded_.end() ? &found->second : nullptr;
}

const Code& CodeLoader::load(const Artifact& artifact) {
  const std::scoped_lock lock(mutex_);
  return loaded_.try_emplace(artifact.key, artifact).first->second;
}

std::optional<std::vector<const Code*>> CodeLoader::load_all(std::span<const std::string> keys,
                                                             const Fetch& fetch) {
  std::vector<const Code*> all;
  for (const std::string& key : keys) {
    const Code* code = find(key);
    if (code == nullptr) {
      const std::optional<Artifact> artifact = fetch(key);
      if (!artifact || artifact->damaged) return std::nullopt;
      code = &load(*artifact);
    }
    all.push_back(code);
  }
  return all;
}

}  // namespace kernary
