#include "cache/store/merkle_signature.h"

#include <algorithm>
#include <cstring>

#include "cache/store/columns.h"

namespace kernary {
namespace {

std::size_t page_of(const Digest& row, std::size_t pages) {
  std::uint32_t start = 0;
  std::memcpy(&start, row.data(), sizeof start);
  return start % pages;
}

Digest digest_of_page(std::string_view page) { return Hasher().add(page).raw_digest(); }

std::string digest_of_ops(std::span<const OpRecord> ops) {
  Hasher hasher;
  for (const OpRecord& op : ops) hasher.add(encoded(op).bytes());
  return std::string(view_of(hasher.raw_digest()));
}

/// What is signed. The first text keeps a signature for one purpose from serving another.
std::string root_hash(std::string_view ops_digest, std::string_view page_digests) {
  return Hasher().add("kernary bundle 1").add(ops_digest).add(page_digests).digest();
}

/// Part 0 is the signature, the ops' digest and the pages' digests, and page n is part n + 1.
std::string read_seal_part(sqlite::Database& bundle, std::size_t part) {
  sqlite::Query row =
      bundle.query("SELECT content FROM seal WHERE part = ?", static_cast<std::int64_t>(part));
  return row.next() ? row.bytes(0) : "";
}

}  // namespace

void MerkleSignature::write(sqlite::Database& bundle, std::vector<Digest> rows,
                            std::span<const OpRecord> ops, const SecretKey& key) {
  std::vector<std::string> pages(1);
  while (pages.size() * pages.size() < rows.size()) pages.emplace_back();
  std::ranges::sort(rows);
  for (const Digest& row : rows) pages[page_of(row, pages.size())] += view_of(row);
  std::string page_digests;
  for (const std::string& page : pages) page_digests += view_of(digest_of_page(page));

  const std::string ops_digest = digest_of_ops(ops);
  pages.insert(pages.begin(),
               key.sign(root_hash(ops_digest, page_digests)) + ops_digest + page_digests);
  bundle.execute("CREATE TABLE seal (part INTEGER PRIMARY KEY, content BLOB)");
  std::int64_t part = 0;
  for (const std::string& content : pages) {
    bundle.query("INSERT INTO seal VALUES (?,?)", part++, sqlite::Blob{content}).next();
  }
}

MerkleSignature::MerkleSignature(sqlite::Database& bundle) : bundle_(bundle) {
  if (bundle.integer("SELECT 1 FROM sqlite_master WHERE name = 'seal'") == 0) return;
  signature_ = read_seal_part(bundle, 0);
  if (signature_.size() <= signature_bytes + sizeof(Digest)) return;
  ops_digest_ = signature_.substr(signature_bytes, sizeof(Digest));
  page_digests_ = signature_.substr(signature_bytes + sizeof(Digest));
  signature_.resize(signature_bytes);
}

std::string MerkleSignature::check(const Trust& trust) const {
  return trust.check(bundle_.name(), root_hash(ops_digest_, page_digests_), signature_);
}

std::optional<PublicKey> MerkleSignature::signer() const {
  return signer_of(root_hash(ops_digest_, page_digests_), signature_);
}

const std::string& MerkleSignature::page(std::size_t number) {
  if (const auto known = checked_pages_.find(number); known != checked_pages_.end()) {
    return known->second;
  }
  std::string content = read_seal_part(bundle_, number + 1);
  const auto expected = std::string_view(page_digests_).substr(number * sizeof(Digest));
  if (!expected.starts_with(view_of(digest_of_page(content)))) fail_as_altered(bundle_.name());
  return checked_pages_[number] = std::move(content);
}

void MerkleSignature::require(const Digest& row) {
  if (pages() == 0) fail_as_altered(bundle_.name());
  std::string_view digests = page(page_of(row, pages()));
  while (!digests.starts_with(view_of(row))) {
    if (digests.size() <= sizeof(Digest)) fail_as_altered(bundle_.name());
    digests.remove_prefix(sizeof(Digest));
  }
}

void MerkleSignature::require(std::span<const OpRecord> ops) const {
  if (digest_of_ops(ops) != ops_digest_) fail_as_altered(bundle_.name());
}

std::size_t MerkleSignature::rows() {
  std::size_t count = 0;
  for (std::size_t number = 0; number < pages(); ++number) {
    count += page(number).size() / sizeof(Digest);
  }
  return count;
}

}  // namespace kernary
