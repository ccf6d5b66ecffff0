#include "cache/base/hash.h"

#include <sodium.h>
#include <xxhash.h>

#include <array>
#include <bit>

#include "cache/base/text.h"

namespace kernary {

static_assert(std::endian::native == std::endian::little, "stored hashes are little-endian");

Hasher& Hasher::add(std::int64_t number) {
  const auto raw = std::bit_cast<std::array<char, sizeof number>>(number);
  bytes_.append(raw);
  return *this;
}

Hasher& Hasher::add(std::string_view text) {
  add(std::ssize(text));
  bytes_.append(text);
  return *this;
}

Digest Hasher::raw_digest() const {
  Digest hash{};
  crypto_generichash_blake2b(hash.data(), hash.size(),
                             reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size(),
                             nullptr, 0);
  return hash;
}

std::string Hasher::digest() const { return fmt::format("{:02x}", fmt::join(raw_digest(), "")); }

std::int64_t Hasher::checksum() const {
  return static_cast<std::int64_t>(XXH3_64bits(bytes_.data(), bytes_.size()));
}

}  // namespace kernary
