#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kernary {

/// A size or stride in a guard: a number times any symbols.
class Product {
 public:
  Product(std::int64_t number = 1) : factor_(number) {}  // NOLINT(google-explicit-constructor)
  static Product symbol(std::string name);

  [[nodiscard]] std::int64_t factor() const { return factor_; }
  /// Sorted, with repeats.
  [[nodiscard]] const std::vector<std::string>& symbols() const { return symbols_; }
  [[nodiscard]] bool is_number() const { return symbols_.empty(); }

  /// Throws on overflow.
  friend Product operator*(const Product& a, const Product& b);
  friend bool operator==(const Product&, const Product&) = default;

 private:
  std::int64_t factor_;
  std::vector<std::string> symbols_;
};

/// Each `*` in a size or stride is a symbol of its own, with a name that nobody can write.
inline std::string wildcard_name(std::size_t number) { return "*" + std::to_string(number); }
inline bool is_wildcard(std::string_view symbol) { return symbol.starts_with('*'); }

std::vector<Product> contiguous_strides(std::span<const Product> sizes);

/// "768", "B" or "2*B*T".
std::string to_string(const Product& product);
/// "[B,768]".
std::string to_string(std::span<const Product> products);

}  // namespace kernary
