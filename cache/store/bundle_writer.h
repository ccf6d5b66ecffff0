#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cache/store/records.h"
#include "cache/store/signing.h"

namespace kernary {

/// Everything that goes into a bundle.
struct BundleContents {
  std::map<std::string, OpRecord> ops;        ///< By name.
  std::map<std::string, Artifact> artifacts;  ///< By key.
  std::vector<Entry> entries;
  /// By key. Their files must be in the bundle's folder: see `write_weights`.
  std::map<std::string, WeightsRecord> weights{};
  std::optional<ShardRecord> shard{};
};

struct BundleSize {
  std::size_t entries = 0;
  std::size_t artifacts = 0;
};

/// Replaces the file atomically. The bytes depend on the contents alone, and not on their order.
///
/// Of entries with one guard and target, it keeps those of the highest revision, and one of each
/// rank. It leaves out artifacts and weights that no entry uses.
BundleSize write_bundle(const std::filesystem::path& path, BundleContents contents,
                        const std::optional<SecretKey>& signer);

}  // namespace kernary
