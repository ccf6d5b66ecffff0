#pragma once

#include <kernary/error.h>

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Ed25519 keys. Where one is `given`, that is the path of its file, or else the file's one line.

namespace kernary {

/// Something is unsigned, altered, or signed by a key that is not trusted.
class Untrusted : public Error {
 public:
  explicit Untrusted(const std::string& message) : Error(message, ErrorCode::untrusted) {}
};

struct PublicKey {
  std::array<unsigned char, 32> bytes{};

  static PublicKey read(std::string_view given);
  [[nodiscard]] std::string text() const;

  friend bool operator==(const PublicKey&, const PublicKey&) = default;
};

/// A signature is the signer's public key, then the Ed25519 signature of the message.
inline constexpr std::size_t signature_bytes = 96;

class SecretKey {
 public:
  static SecretKey generate();
  static SecretKey read(std::string_view given);
  /// `given`, else KERNARY_SIGN, else nothing.
  static std::optional<SecretKey> from_options(const std::string& given);

  [[nodiscard]] std::string text() const;
  [[nodiscard]] PublicKey public_key() const;
  [[nodiscard]] std::string sign(std::string_view message) const;

 private:
  explicit SecretKey(const std::array<unsigned char, 32>& seed);

  std::array<unsigned char, 64> bytes_{};
};

/// Who made the signature. Nothing if it is not one of this message.
std::optional<PublicKey> signer_of(std::string_view message, std::string_view signature);

/// The keys whose signatures are accepted.
class Trust {
 public:
  /// Demands no signature.
  Trust() = default;
  /// `given`, else KERNARY_TRUST.
  static Trust from_options(std::span<const std::string> given);

  /// A signer also demands signatures, or it would put its name to whatever it was handed.
  [[nodiscard]] Trust with(const std::optional<SecretKey>& signer) const;

  void add(const PublicKey& key) { keys_.push_back(key); }
  [[nodiscard]] bool demands_signatures() const { return !keys_.empty(); }
  /// Throws an `Untrusted` about `what`, if signatures are demanded and this one will not do.
  /// Returns the origin of what was signed, which is empty if no signature is demanded.
  // NOLINTNEXTLINE(modernize-use-nodiscard): most callers want only the check.
  std::string check(std::string_view what, std::string_view message,
                    std::string_view signature) const;
  /// Whether a row of the writable cache with this origin may be run or signed.
  [[nodiscard]] bool accepts(std::string_view origin) const;

 private:
  std::vector<PublicKey> keys_;
};

[[noreturn]] void fail_as_altered(std::string_view what);

}  // namespace kernary
