#pragma once

#include <fmt/format.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace kernary {

/// BLAKE2b-256.
using Digest = std::array<unsigned char, 32>;

inline std::string_view view_of(const Digest& digest) {
  return {reinterpret_cast<const char*>(digest.data()), digest.size()};
}

/// Collects values so that no two different sequences give the same bytes, then hashes them.
class Hasher {
 public:
  Hasher& add(std::int64_t number);
  Hasher& add(std::string_view text);

  [[nodiscard]] std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }
  /// Names things: equal digests are taken to mean equal content.
  [[nodiscard]] Digest raw_digest() const;
  /// The same, in hex.
  [[nodiscard]] std::string digest() const;
  /// XXH3. Finds things and detects damage, but never decides that two things are equal.
  [[nodiscard]] std::int64_t checksum() const;

 private:
  fmt::memory_buffer bytes_;  // Starts on the stack.
};

/// The start of a digest, for messages.
inline std::string abbreviated(std::string_view digest) {
  return std::string(digest.substr(0, 12));
}

}  // namespace kernary
