// The C functions on caches.

#include <algorithm>
#include <cstring>
#include <memory>

#include "cache/base/text.h"
#include "runtime/api/dlpack_types.h"
#include "runtime/c_api/boundary.h"

namespace kernary::c_api {
namespace {

/// A later release's options are taken if all that this one does not know is left at zero.
kernary_cache_options known_part(const kernary_cache_options* given) {
  kernary_cache_options options{};
  if (given == nullptr) return options;
  constexpr std::size_t first_size =
      offsetof(kernary_cache_options, parallel_for) + sizeof options.parallel_for;
  constexpr std::size_t largest_size = 4096;
  if (given->struct_size < first_size || given->struct_size > largest_size) {
    fail("the options' struct_size is {}; set it to sizeof(kernary_cache_options)",
         given->struct_size);
  }
  const std::span bytes(reinterpret_cast<const char*>(given), given->struct_size);
  const std::size_t known = std::min(bytes.size(), sizeof options);
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; })) {
    fail("the options use a member that Kernary {} lacks; upgrade the library", kernary_version());
  }
  std::memcpy(&options, given, known);
  return options;
}

template <class Text>
std::vector<Text> texts_of(const char* const* items, std::size_t count, const char* name) {
  std::vector<Text> texts;
  for (const char* item : array_of(items, count, name)) {
    if (item == nullptr) fail("{}[{}] is NULL", name, texts.size());
    texts.emplace_back(item);
  }
  return texts;
}

OnMiss miss_policy(std::int32_t value) {
  switch (value) {
    case KERNARY_ON_MISS_COMPILE:
      return OnMiss::compile;
    case KERNARY_ON_MISS_BACKGROUND:
      return OnMiss::background;
    case KERNARY_ON_MISS_ERROR:
      return OnMiss::error;
    case KERNARY_ON_MISS_FALLBACK:
      return OnMiss::fallback;
    default:
      fail("on_miss is {}, which is not a kernary_on_miss", value);
  }
}

Allocator allocator_of(const kernary_cache_options& given) {
  if ((given.allocate == nullptr) != (given.release == nullptr)) {
    fail("give both allocate and release, or neither");
  }
  if (given.allocate == nullptr) return {};
  return [context = given.context, allocate = given.allocate, release = given.release](
             std::size_t bytes, Device device) -> std::shared_ptr<void> {
    const DLDevice place = to_dlpack_device(device);
    void* memory = allocate(context, bytes, place);
    if (memory == nullptr) return nullptr;
    return {memory, [=](void* block) { release(context, block, place); }};
  };
}

ParallelFor parallel_for_of(const kernary_cache_options& given) {
  if (given.parallel_for == nullptr) return {};
  using Work = std::function<void(std::int64_t, std::int64_t)>;
  return [context = given.context, parallel_for = given.parallel_for](
             std::int64_t count, std::int64_t grain, const Work& work) {
    const kernary_work run_range = [](const void* job, std::int64_t begin, std::int64_t end) {
      (*static_cast<const Work*>(job))(begin, end);
    };
    parallel_for(context, count, grain, run_range, &work);
  };
}

CacheOptions options_from(const kernary_cache_options& given) {
  using Path = std::filesystem::path;
  const auto text = [](const char* value) { return value != nullptr ? value : ""; };
  CacheOptions options;
  options.bundles = texts_of<Path>(given.bundles, given.bundle_count, "bundles");
  for (const auto [data, size] :
       array_of(given.embedded_bundles, given.embedded_bundle_count, "embedded_bundles")) {
    options.embedded_bundles.push_back(
        array_of(static_cast<const std::byte*>(data), size, "an embedded bundle's data"));
  }
  options.kernels = texts_of<Path>(given.kernels, given.kernel_count, "kernels");
  options.trust = texts_of<std::string>(given.trust, given.trust_count, "trust");
  options.on_miss = miss_policy(given.on_miss);
  options.threads = given.threads;
  options.dir = text(given.dir);
  options.cache_size = given.cache_size;
  options.record = text(given.record);
  options.remote = text(given.remote);
  options.sign = text(given.sign);
  options.allow_unsigned = given.allow_unsigned;
  if (given.log != nullptr) {
    options.log = [context = given.context, log = given.log](std::string_view message) {
      log(context, std::string(message).c_str());
    };
  }
  options.allocator = allocator_of(given);
  options.parallel_for = parallel_for_of(given);
  return options;
}

}  // namespace

extern "C" {

KERNARY_API const char* kernary_version() { return KERNARY_VERSION; }

KERNARY_API kernary_error* kernary_cache_open(const kernary_cache_options* options,
                                              kernary_cache** cache) {
  return guarded([&] {
    kernary_cache*& handle = cleared(cache, "cache");
    handle = new kernary_cache{Cache(options_from(known_part(options)))};
  });
}

KERNARY_API void kernary_cache_free(kernary_cache* cache) { delete cache; }

KERNARY_API kernary_error* kernary_cache_preload(const kernary_cache* cache, const char* call) {
  return guarded([&] { required(cache, "cache")->cache.preload(required(call, "call")); });
}

KERNARY_API kernary_error* kernary_cache_preload_bundles(const kernary_cache* cache,
                                                         DLDevice device) {
  return guarded([&] { required(cache, "cache")->cache.preload(device_from(device)); });
}

KERNARY_API kernary_error* kernary_cache_wait(const kernary_cache* cache) {
  return guarded([&] { required(cache, "cache")->cache.wait(); });
}

KERNARY_API kernary_error* kernary_cache_stats(const kernary_cache* cache, kernary_stats* stats) {
  return guarded([&] {
    const Stats counts = required(cache, "cache")->cache.stats();
    *required(stats, "stats") = {counts.hits, counts.misses, counts.compiles};
  });
}

}  // extern "C"
}  // namespace kernary::c_api
