#include "cache/store/signing.h"

#include <sodium.h>

#include <algorithm>

#include "cache/base/environment.h"
#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/store/records.h"

namespace kernary {
namespace {

using KeyBytes = std::array<unsigned char, 32>;

static_assert(signature_bytes == crypto_sign_PUBLICKEYBYTES + crypto_sign_BYTES);

constexpr std::string_view public_prefix = "kernary-public-";
constexpr std::string_view secret_prefix = "kernary-secret-";

const unsigned char* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string key_text(std::string_view prefix, std::span<const unsigned char> bytes) {
  return fmt::format("{}{:02x}", prefix, fmt::join(bytes, ""));
}

bool has_a_run_of_hex(std::string_view text) {
  const auto is_hex = [](char c, bool /*wanted*/) { return is_digit(c) || (c >= 'a' && c <= 'f'); };
  return !std::ranges::search_n(text, 24, true, is_hex).empty();
}

/// An empty one is more likely a secret that a CI job lacks than a wish for no signatures.
std::optional<std::string> key_variable(const char* name) {
  if (is_set_but_empty(name)) fail("{} is empty; give it a key, or unset it", name);
  return environment(name);
}

/// No message quotes the text, which may be a secret in the wrong place.
KeyBytes read_key(std::string_view given, std::string_view prefix) {
  const bool wants_public = prefix == public_prefix;
  const std::string_view wanted = wants_public ? "public" : "secret";
  if (trim(given).empty()) fail("the path of a {} key is empty", wanted);
  std::error_code ignored;
  // A mangled key, such as one that has kept its quotes, is no path either.
  const bool is_text = has_a_run_of_hex(given) && !std::filesystem::exists(given, ignored);
  const std::string content = is_text ? std::string(given) : read_text_file(given);
  const std::string_view name = is_text ? "what was given, which names no file," : given;

  std::string_view text = trim(content);
  if (text.starts_with(wants_public ? secret_prefix : public_prefix)) {
    fail("{} is a {} key, and a {} one is needed here: NAME.{}", name,
         wants_public ? "secret" : "public", wanted, wants_public ? "pub" : "key");
  }
  KeyBytes bytes{};
  const bool is_laid_out = text.starts_with(prefix) && text.size() == prefix.size() + 64;
  text.remove_prefix(is_laid_out ? prefix.size() : 0);
  if (!is_laid_out || sodium_hex2bin(bytes.data(), bytes.size(), text.data(), text.size(), nullptr,
                                     nullptr, nullptr) != 0) {
    fail("{} is not a {} key from `kernary keygen`, which is {} and 64 hex digits", name, wanted,
         prefix);
  }
  return bytes;
}

}  // namespace

PublicKey PublicKey::read(std::string_view given) { return {read_key(given, public_prefix)}; }

std::string PublicKey::text() const { return key_text(public_prefix, bytes); }

SecretKey::SecretKey(const KeyBytes& seed) {
  PublicKey unused;
  crypto_sign_seed_keypair(unused.bytes.data(), bytes_.data(), seed.data());
}

SecretKey SecretKey::generate() {
  if (sodium_init() < 0) fail(ErrorCode::io, "this machine has no source of random numbers");
  KeyBytes seed{};
  randombytes_buf(seed.data(), seed.size());
  return SecretKey(seed);
}

SecretKey SecretKey::read(std::string_view given) {
  return SecretKey(read_key(given, secret_prefix));
}

std::optional<SecretKey> SecretKey::from_options(const std::string& given) {
  const auto named = given.empty() ? key_variable("KERNARY_SIGN") : given;
  return named ? std::optional(read(*named)) : std::nullopt;
}

std::string SecretKey::text() const {
  KeyBytes seed{};
  crypto_sign_ed25519_sk_to_seed(seed.data(), bytes_.data());
  return key_text(secret_prefix, seed);
}

PublicKey SecretKey::public_key() const {
  PublicKey key;
  crypto_sign_ed25519_sk_to_pk(key.bytes.data(), bytes_.data());
  return key;
}

std::string SecretKey::sign(std::string_view message) const {
  std::array<unsigned char, signature_bytes> signature{};
  std::ranges::copy(public_key().bytes, signature.begin());
  crypto_sign_detached(&signature[crypto_sign_PUBLICKEYBYTES], nullptr, unsigned_bytes(message),
                       message.size(), bytes_.data());
  return {signature.begin(), signature.end()};
}

std::optional<PublicKey> signer_of(std::string_view message, std::string_view signature) {
  if (signature.size() != signature_bytes) return std::nullopt;
  PublicKey key;
  std::copy_n(signature.begin(), key.bytes.size(), key.bytes.begin());
  const bool is_valid =
      crypto_sign_verify_detached(unsigned_bytes(signature.substr(key.bytes.size())),
                                  unsigned_bytes(message), message.size(), key.bytes.data()) == 0;
  return is_valid ? std::optional(key) : std::nullopt;
}

Trust Trust::from_options(std::span<const std::string> given) {
  Trust trust;
  for (const std::string& key : given) trust.add(PublicKey::read(key));
  if (const auto listed = given.empty() ? key_variable("KERNARY_TRUST") : std::nullopt) {
    for (const std::string_view key : split(*listed, ':')) trust.add(PublicKey::read(key));
    if (!trust.demands_signatures()) fail("KERNARY_TRUST is set, but names no key");
  }
  return trust;
}

Trust Trust::with(const std::optional<SecretKey>& signer) const {
  Trust wider = *this;
  if (signer) wider.add(signer->public_key());
  return wider;
}

bool Trust::accepts(std::string_view origin) const {
  return !demands_signatures() || origin == local_origin ||
         std::ranges::any_of(keys_, [&](const PublicKey& key) { return key.text() == origin; });
}

std::string Trust::check(std::string_view what, std::string_view message,
                         std::string_view signature) const {
  if (!demands_signatures()) return "";
  if (signature.empty()) fail<Untrusted>("{} is refused: it is unsigned", what);
  const auto signer = signer_of(message, signature);
  if (!signer) fail_as_altered(what);
  if (std::ranges::count(keys_, *signer) == 0) {
    fail<Untrusted>("{} is refused: it is signed by a key that is not trusted, {}", what,
                    signer->text());
  }
  return signer->text();
}

void fail_as_altered(std::string_view what) {
  fail<Untrusted>("{} is refused: it was altered or damaged after it was signed", what);
}

}  // namespace kernary
