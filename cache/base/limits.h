#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace kernary {

/// The most that an input may hold of something.
struct Limit {
  std::size_t most;
  std::string_view things;  ///< Completes "there are more than 64 ...".

  /// Throws if the count is past the limit.
  void check(std::size_t count) const {
    if (count > most) refuse();
  }
  [[noreturn]] void refuse() const;
  [[nodiscard]] std::string complaint() const;
};

/// All the limits on input but the public `max_rank`. docs/limits.md states each.
namespace limits {

inline constexpr std::size_t mebibyte = 1 << 20;

// Calls and guards.
inline constexpr Limit arguments{64, "arguments in a call"};
inline constexpr Limit list_items{250'000, "items in the lists of a call"};
inline constexpr Limit constrained_symbols{250'000, "symbols after 'where'"};
inline constexpr Limit joined_terms{1'000'000, "joined tensors times symbols for their lengths"};
inline constexpr Limit factors{32, "factors in a stride"};
inline constexpr Limit name_bytes{255, "bytes in a name"};
inline constexpr Limit string_bytes{4096, "bytes in a string or a path"};

// Manifests, recordings and other lists of calls.
inline constexpr Limit calls{2'000'000, "calls in a file"};
inline constexpr Limit line_bytes{64 * mebibyte, "bytes in a line"};
inline constexpr Limit file_bytes{256 * mebibyte, "bytes in a file of calls"};
inline constexpr Limit json_values{10'000'000, "values in a JSON file"};
inline constexpr Limit json_keys{256, "keys in a JSON object"};

// JSON, and sizes and conditions.
inline constexpr Limit nesting{64, "levels of nesting"};
inline constexpr Limit expression_depth{1000, "operations in a chain"};

// Kernel files.
inline constexpr Limit kernel_files{100'000, "kernel files in a folder or a manifest"};
inline constexpr Limit source_bytes{32 * mebibyte, "bytes in a kernel file and its headers"};
inline constexpr Limit headers{1000, "headers of a kernel file"};
inline constexpr Limit include_depth{100, "levels of #include"};
inline constexpr Limit declarations{10'000, "declarations in a kernel file"};
inline constexpr Limit parameters{arguments.most - 1, "parameters in a declaration"};
inline constexpr Limit declaration_bytes{16'384, "bytes in a declaration"};

inline constexpr Limit tuned_combinations{256, "combinations of the values in a tune clause"};
inline constexpr Limit graph_calls{100'000, "lines or calls in a graph"};
inline constexpr Limit weights_header_bytes{16 * mebibyte, "bytes in the header of a weights file"};
inline constexpr Limit npy_header_bytes{65'535, "bytes in the header of a .npy file"};

}  // namespace limits
}  // namespace kernary
