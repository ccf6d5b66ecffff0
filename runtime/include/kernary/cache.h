#pragma once

#include <kernary/export.h>
#include <kernary/op.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kernary {

/// What a call does when no guard matches it.
enum class OnMiss : std::uint8_t {
  compile,     ///< Waits for its kernel to be built.
  background,  ///< Starts the build and throws `MissError`. Ask `Op::ready` to be spared that.
  error,       ///< Throws `MissError`. No compiler is ever started.
  /// As `error`, for a caller that has another way to get the result. It asks `Op::ready` first,
  /// which remembers a miss for a minute, and so says no at about the cost of a hit.
  fallback,
};

/// Provides an output's memory, which is released with the last copy of the pointer. On a GPU it
/// will be used on `current_stream(device)`.
using Allocator = std::function<std::shared_ptr<void>(std::size_t bytes, Device device)>;

/// Must call `work(begin, end)` on ranges that cover 0 to `count` once, on any threads, and return
/// when all are done. A range shorter than `grain` is not worth a thread.
using ParallelFor =
    std::function<void(std::int64_t count, std::int64_t grain,
                       const std::function<void(std::int64_t, std::int64_t)>& work)>;

// Each field has an initialiser, so that a caller may leave any out with no warning.
struct CacheOptions {
  /// The writable cache. Default: KERNARY_CACHE_DIR, else the XDG cache folder.
  std::filesystem::path dir{};
  /// Default, if there are no `embedded_bundles` either: KERNARY_BUNDLES.
  std::vector<std::filesystem::path> bundles{};
  /// The bytes of bundle files. They must stay valid while the cache or any of its ops lives.
  std::vector<std::span<const std::byte>> embedded_bundles{};
  /// Kernel files, or folders of them.
  std::vector<std::filesystem::path> kernels{};
  OnMiss on_miss = OnMiss::compile;
  /// A file to append each distinct call to. Default: KERNARY_RECORD.
  std::filesystem::path record{};
  /// Is told of each miss and compile, from any thread. Default: standard error, if KERNARY_LOG=1.
  std::function<void(std::string_view message)> log{};
  /// The most threads for one call. 0 means all allowed cores. KERNARY_NUM_THREADS caps it.
  int threads = 0;
  Allocator allocator{};
  /// Used in place of Kernary's own threads.
  ParallelFor parallel_for{};
  /// Past this the writable cache drops what was least recently used. Default: KERNARY_CACHE_SIZE,
  /// else 2 GB.
  std::uint64_t cache_size = 0;
  /// A server that machines share: "redis://HOST:PORT", "rediss://HOST:PORT" for TLS, or
  /// "unix:///PATH". Default: KERNARY_REMOTE.
  std::string remote{};
  /// Public keys, each a file or its text. With any, every bundle and all that comes from the
  /// remote must be signed by one of them, and cached kernels that came in unsigned are not used.
  /// Default: KERNARY_TRUST.
  std::vector<std::string> trust{};
  /// The secret key for uploads to the remote, as a file or its text. Default: KERNARY_SIGN.
  std::string sign{};
  /// Consent to use a remote with no key, although whoever can write to it can then run code here.
  /// KERNARY_ALLOW_UNSIGNED=1 gives it too. With `trust` or `sign` it has no effect.
  bool allow_unsigned = false;
};

/// Counts since the cache was made. Calls through a `Launcher` are not counted.
struct Stats {
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  /// Includes `upgrades` only as of the last `wait()`, so that it depends on no timing.
  std::uint64_t compiles = 0;
  /// Each miss, under the first field in which it differs from the nearest entry.
  std::map<Field, std::uint64_t> misses_by_reason;
  /// Compiles of faster kernels, made in the background while slower ones served their calls.
  std::uint64_t upgrades = 0;
};

/// Finds, loads and builds kernels. Copies share one state. Any number of threads may use it, and
/// so may a forked child.
class KERNARY_API Cache {
 public:
  /// Throws if a bundle, a kernel file or a key cannot be read, if a bundle is not trusted, or if a
  /// remote has neither a key nor `allow_unsigned`. Touches neither the writable cache nor the
  /// remote.
  explicit Cache(CacheOptions options = {});

  /// Throws if there is no such op.
  [[nodiscard]] Op op(std::string_view name) const;

  /// Looks up a call in the notation, such as "neg(f32[7])". Compiles, loads and runs nothing.
  [[nodiscard]] Explanation explain(std::string_view call) const;

  /// Loads a call's kernel now, and waits for a compile if one is needed and allowed.
  void preload(std::string_view call) const;
  /// Loads every entry of every bundle that the device can run.
  void preload(Device device = Device::cpu()) const;

  /// Returns when no background build, upgrade or renewal of the remote is left.
  void wait() const;

  [[nodiscard]] Stats stats() const;

 private:
  std::shared_ptr<Engine> engine_;
};

}  // namespace kernary
