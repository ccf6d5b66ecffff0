#pragma once

#include <kernary/bundle.h>
#include <kernary/cache.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kernary::cli {

enum class Exit : std::uint8_t { yes = 0, no = 1, failure = 2 };

/// The options that every command takes.
struct Common {
  CacheOptions cache;
  bool json = false;
};

struct RunOptions {
  std::string call;
  std::vector<std::filesystem::path> outputs;
  std::uint64_t seed = 0;
  bool profile = false;
};
Exit run(const Common& common, const RunOptions& options);

/// A call of "-" reads one a line from standard input.
Exit explain(const Common& common, const std::string& call);

struct MatchOptions {
  std::string guard;
  std::string call;
  std::string included_keys;
  std::string excluded_keys;
};
Exit match(const Common& common, const MatchOptions& options);

struct BuildOptions {
  std::filesystem::path manifest;
  std::filesystem::path output;
  std::optional<std::string> shard;
  PrecompileOptions precompile;
};
Exit build_bundle(const Common& common, const BuildOptions& options);

struct TuningOptions {
  std::filesystem::path manifest;
  std::filesystem::path examples;
  std::vector<std::string> targets;
};
Exit tune_manifest(const Common& common, const TuningOptions& options);

/// Commands that make one file out of several.
struct CombineOptions {
  std::vector<std::filesystem::path> inputs;
  std::filesystem::path output;
};
Exit generalize_recordings(const Common& common, const CombineOptions& options);
Exit merge(const Common& common, const CombineOptions& options);

struct VerifyOptions {
  std::filesystem::path bundle;
  std::filesystem::path covers;
};
Exit verify(const Common& common, const VerifyOptions& options);

/// Writes NAME.key and NAME.pub.
Exit keygen(const Common& common, const std::string& name);

struct ShowOptions {
  std::string what;
  std::filesystem::path output;
};
Exit show(const Common& common, const ShowOptions& options);

// These two look at the bundles if any are given, and else at the writable cache.
Exit list_entries(const Common& common);
Exit print_stats(const Common& common);

struct GcOptions {
  std::optional<std::string> max_size;
  std::optional<std::string> max_age;
};
Exit gc(const Common& common, const GcOptions& options);
Exit clear(const Common& common);

Exit list_ops(const Common& common);
Exit doctor(const Common& common);

}  // namespace kernary::cli
