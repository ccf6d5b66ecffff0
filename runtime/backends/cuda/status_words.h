#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

namespace kernary::cuda {

/// Words in pinned host memory, through which kernels report bad data with no copy and no wait.
/// A stream and op keep their word, because a captured graph holds its address. Safe to share.
class StatusWords {
 public:
  /// The memory must be zeroed, and outlive this.
  explicit StatusWords(std::span<std::int32_t> memory) : unused_(memory) {}

  std::int32_t* word_for(std::int64_t stream, const std::string& op,
                         const std::vector<std::string>& errors);

  /// Throws what the first word that is set stands for, and clears it. No stream means all.
  void raise(std::optional<std::int64_t> stream);

 private:
  std::mutex mutex_;
  std::span<std::int32_t> unused_;
  std::map<std::tuple<std::int64_t, std::string, std::vector<std::string>>, std::int32_t*,
           std::less<>>
      words_;
};

}  // namespace kernary::cuda
