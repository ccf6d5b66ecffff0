#pragma once

#include <kernary/cache.h>
#include <kernary/difference.h>
#include <kernary/error.h>
#include <kernary/export.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Building, tuning, generalising, merging and verifying bundles: what the `kernary` command does,
// as functions. docs/bundles.md describes the workflow.
//
// Each function throws an `Error` with a code. An output file is replaced atomically, and only on
// success. Any number of threads may call these functions at once.
//
// Each field of an options struct has an initialiser, so that a caller may leave any out.

namespace kernary {

/// What to build. A recording is a manifest too.
struct Manifest {
  struct Item {
    std::string text;       ///< A guard in the notation. It is parsed when it is used.
    std::size_t line = 0;   ///< For messages, counting from 1.
    std::string comment{};  ///< Set by `generalize`.
  };

  std::string name = "manifest";  ///< What messages call it.
  std::filesystem::path file{};   ///< Empty unless it was read from a file.
  std::vector<std::string> targets{};
  std::vector<std::filesystem::path> kernels{};
  std::vector<std::string> ignore{};
  std::vector<Item> calls{};  ///< With each `for` expanded.
};

/// Reads a file of JSON, or of text with one guard a line. An error gives the file and the line.
KERNARY_API Manifest read_manifest(const std::filesystem::path& file);
/// As `read_manifest`, for text in memory. Its `kernels` are relative to `folder`.
KERNARY_API Manifest parse_manifest(std::string text, std::string name = "manifest",
                                    const std::filesystem::path& folder = {});
/// A manifest of these guards. Messages give a guard's position in the list as its line.
KERNARY_API Manifest manifest_of(std::span<const std::string> guards);

/// A `#kernels` line for each of its `kernels`, then the guards and their comments, one a line.
/// The paths are relative to `folder`, or absolute if that is empty.
KERNARY_API std::string to_text(const Manifest& manifest, const std::filesystem::path& folder = {});
/// The whole manifest, with its `kernels` relative to `folder`.
KERNARY_API std::string to_json(const Manifest& manifest,
                                const std::filesystem::path& folder = ".");

/// Part `number` of `count`, counting from 1. The parts share no artifact, and merge to the whole.
struct KERNARY_API Shard {
  std::size_t number = 1;
  std::size_t count = 1;

  /// Reads text such as "2/4".
  static Shard parse(std::string_view text);
};

struct PrecompileOptions {
  /// If there are any, they replace the manifest's. With none in either, the target is `native`.
  std::vector<std::string> targets{};
  /// Added to the manifest's.
  std::vector<std::string> ignore{};
  /// The most compilers at once. 0 means all allowed cores.
  int jobs = 0;
  Shard shard{};
  /// If set, this file gets a rule for Make or Ninja that lists the bundle's inputs.
  std::filesystem::path depfile{};
  /// Its `kernels` are added to the manifest's, and `sign` signs the bundle. Artifacts are reused
  /// from its writable cache and its remote. Its bundles and its miss policy are not used.
  CacheOptions cache{};
  /// Called on the caller's thread, about 20 times a second while kernels are built, and last with
  /// `done == total`. If it throws, the compilers are stopped and the exception is passed on.
  std::function<void(std::size_t done, std::size_t total)> progress{};
};

/// What was written.
struct BundleSummary {
  std::size_t entries = 0;
  std::size_t artifacts = 0;
  std::uint64_t compiles = 0;
  std::vector<std::string> targets{};  ///< Sorted.
  /// The weights files that were put beside the bundle, and must be shipped with it.
  std::vector<std::filesystem::path> weights{};
};

/// Builds a bundle, and creates its folder if need be. One error lists every call that fails, and
/// has the code of the first.
KERNARY_API BundleSummary precompile(Manifest manifest, const std::filesystem::path& output,
                                     const PrecompileOptions& options = {});

/// What `tune` found for one call, or for one fused group of a graph.
struct TunedCall {
  std::string call{};
  std::string skipped{};  ///< Why it was not timed. If so, the rest is not set.
  std::string target{};
  std::string schedule{};
  double speed = 1;  ///< Beside the usual schedule. For a group, it is that of the whole graph.
  /// The schedules that gave other results than the usual one, and so were left out.
  std::vector<std::string> wrong{};
};

struct TuneOptions {
  /// The calls to time. A guard with no symbols is its own example, if none of these matches it.
  Manifest examples{};
  /// If there are any, they replace the manifest's. Those that this machine cannot run are skipped.
  std::vector<std::string> targets{};
  /// Its `kernels` are added to the manifest's, and its threads and its writable cache are used.
  CacheOptions cache{};
  /// Called on the caller's thread, as soon as each outcome is known.
  std::function<void(const TunedCall&)> report{};
};

/// Times each guard's schedules on this machine, and writes the faster ones to a file beside the
/// manifest, where `precompile` finds them. Returns its path. Choices for other calls and targets
/// stay in it.
KERNARY_API std::filesystem::path tune(Manifest manifest, const TuneOptions& options = {});

struct Generalization {
  /// The sizes of one guard that stayed numbers, each as "weight: sizes[1] is 768".
  struct Fixed {
    std::string guard;
    std::vector<std::string> sizes;
  };

  Manifest manifest;
  std::size_t calls = 0;  ///< The distinct calls in the recordings.
  std::vector<Fixed> fixed{};
};

/// A few guards that together match every recorded call, with a symbol for each size that its op
/// does not need as a number. The recordings' `kernels`, `options.kernels` and `options.bundles`
/// declare the ops that are not built in.
KERNARY_API Generalization generalize(std::span<const Manifest> recordings,
                                      const CacheOptions& options = {});

/// Combines bundles, and copies their weights beside the output, which may be one of the inputs.
/// Throws if an input is damaged, or is a shard whose other shards are not all given. Each input
/// must satisfy `options.trust`, and `options.sign` signs the output.
KERNARY_API BundleSummary merge_bundles(std::span<const std::filesystem::path> inputs,
                                        const std::filesystem::path& output,
                                        const CacheOptions& options = {});

/// What `verify_bundle` found.
struct Verification {
  /// A target for which a call has no entry.
  struct Gap {
    std::string target;  ///< Empty if the bundle has no target for the call's device.
    std::string guard;   ///< The nearest. Empty if the op has no entries.
    std::vector<Difference> differences;
  };
  struct Uncovered {
    std::string call;  ///< As it was written.
    std::string message;
    std::vector<Gap> gaps;
  };

  std::vector<std::string> damage{};
  bool is_trusted = true;
  std::optional<std::string> signer{};  ///< The public key, if the bundle is signed and intact.
  // These two are set only if the bundle is intact.
  std::vector<std::string> targets{};  ///< Sorted.
  std::optional<Shard> shard{};        ///< Set if the bundle is one part of a build.
  // These three are set only if calls were given, and the bundle is intact.
  std::size_t checked = 0;  ///< The distinct calls.
  std::vector<Uncovered> uncovered{};
  std::vector<std::string> unused{};  ///< The guards that served none of the calls.

  [[nodiscard]] bool ok() const { return damage.empty() && uncovered.empty(); }
};

/// Checks every checksum of a bundle and its weights, and its signature against `options.trust`.
/// Damage is reported and not thrown, but a file that is missing or is no bundle is an error.
KERNARY_API Verification verify_bundle(const std::filesystem::path& bundle,
                                       const CacheOptions& options = {});
/// Also checks that each target of the bundle serves each of the calls. With `options.kernels`,
/// an entry that was built from other sources serves nothing.
KERNARY_API Verification verify_bundle(const std::filesystem::path& bundle, const Manifest& covers,
                                       const CacheOptions& options = {});

}  // namespace kernary
