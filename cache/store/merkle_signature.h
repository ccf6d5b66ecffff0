#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cache/base/hash.h"
#include "cache/store/records.h"
#include "cache/store/signing.h"
#include "cache/store/sqlite.h"

namespace kernary {

/// The signature of a bundle, and the two-level hash tree that ties each row to it.
///
/// The digests of n rows are spread over √n pages, and the signature covers the pages' digests. So
/// opening a bundle and checking a row each hash a few kilobytes. For one thread at a time.
class MerkleSignature {
 public:
  static void write(sqlite::Database& bundle, std::vector<Digest> rows,
                    std::span<const OpRecord> ops, const SecretKey& key);

  /// An unsigned bundle has an empty signature, which covers nothing.
  explicit MerkleSignature(sqlite::Database& bundle);

  /// Throws an `Untrusted` unless the trust accepts the signature. Returns its rows' origin.
  [[nodiscard]] std::string check(const Trust& trust) const;
  [[nodiscard]] bool is_empty() const { return signature_.empty(); }
  /// Nothing if the signature is not valid.
  [[nodiscard]] std::optional<PublicKey> signer() const;

  /// Throws an `Untrusted` unless the row is one of those that were signed.
  void require(const Digest& row);
  /// Likewise unless these are all the ops, by name. With one gone, a built-in could take its
  /// place.
  void require(std::span<const OpRecord> ops) const;
  /// How many were signed. Reads and checks every page.
  std::size_t rows();

 private:
  [[nodiscard]] std::size_t pages() const { return page_digests_.size() / sizeof(Digest); }
  const std::string& page(std::size_t number);

  sqlite::Database& bundle_;
  std::string signature_;
  std::string ops_digest_;
  std::string page_digests_;
  std::map<std::size_t, std::string> checked_pages_;
};

}  // namespace kernary
