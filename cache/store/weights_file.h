#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "cache/store/records.h"

// Files of packed weights. Each is named by its digest, so a new version never overwrites one that
// is in use. Every error names the file.

namespace kernary {

using ByteSink = std::function<void(std::string_view piece)>;
/// Hands a whole file to the sink, a piece at a time.
using ByteSource = std::function<void(const ByteSink& sink)>;

/// "DIGEST.safetensors".
std::string weights_file_name(const WeightsRecord& record);

/// Whether a file must survive a power cut. A cache's need not, since damage is found and mended.
enum class Durability : std::uint8_t { synced, unsynced };

/// Puts a read-only file in the folder, all at once. An empty path means the current folder.
WeightsRecord write_weights(const std::filesystem::path& folder, std::string key,
                            const ByteSource& source, Durability durability = Durability::synced);

/// Checks `file` against the record, and copies it unless the folder has a sound copy.
void copy_weights(const std::filesystem::path& file, const std::filesystem::path& folder,
                  const WeightsRecord& record);

/// Weights in read-only memory that starts at a page boundary.
class MappedWeights {
 public:
  /// The checksum finds damage. The digest finds forgery too, and takes ten times as long.
  enum class Check : std::uint8_t { checksum, digest };

  /// Shares its pages with every process that maps the file. Throws if the file is missing, or is
  /// not the one that the record describes.
  MappedWeights(const std::filesystem::path& file, const WeightsRecord& record, Check kind);
  /// For weights that have no folder to go to.
  explicit MappedWeights(const ByteSource& source);

  [[nodiscard]] std::string_view bytes() const { return {start_.get(), size_}; }

  /// Throws if the file has been written to since it was checked, and is now wrong. Being read-only
  /// does not stop root. Unless the file has changed, this is one system call.
  void require_unchanged() const;

 private:
  struct Watch;

  std::shared_ptr<Watch> watch_;  ///< Null if no one else can reach the file.
  std::shared_ptr<const char> start_;
  std::size_t size_ = 0;
};

}  // namespace kernary
