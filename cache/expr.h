#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/product.h"

namespace kernary {

/// The values that a call gives to a guard's symbols.
class Symbols {
 public:
  void set(std::string name, std::int64_t value) { values_.emplace_back(std::move(name), value); }
  [[nodiscard]] bool empty() const { return values_.empty(); }
  [[nodiscard]] std::optional<std::int64_t> find(std::string_view name) const {
    for (const auto& [known, value] : values_) {
      if (known == name) return value;
    }
    return std::nullopt;
  }

 private:
  std::vector<std::pair<std::string, std::int64_t>> values_;
};

/// An integer expression over a guard's symbols. Constant parts are folded as it is built.
class Expr {
 public:
  /// Stored by name, so new ones can be added. `less` gives 0 or 1.
  enum class Operator : std::uint8_t { add, multiply, ceil_divide, modulo, min, max, less };

  Expr(std::int64_t number = 0) : number_(number) {}  // NOLINT(google-explicit-constructor)
  explicit Expr(const Product& product);
  static Expr symbol(std::string name);
  static Expr apply(Operator op, Expr a, Expr b);

  /// Throws on overflow, a divisor that is not positive, or a symbol with no value.
  [[nodiscard]] std::int64_t evaluate(const Symbols& symbols) const;

  [[nodiscard]] bool is_number() const { return symbol_.empty() && operands_.empty(); }
  [[nodiscard]] std::int64_t number() const { return number_; }
  /// Empty unless the whole expression is a symbol.
  [[nodiscard]] const std::string& symbol_name() const { return symbol_; }
  [[nodiscard]] Operator op() const { return op_; }
  /// Two, or none for a number or a symbol.
  [[nodiscard]] const std::vector<Expr>& operands() const { return operands_; }

  friend Expr operator*(Expr a, Expr b) {
    return apply(Operator::multiply, std::move(a), std::move(b));
  }
  friend bool operator==(const Expr&, const Expr&) = default;

 private:
  std::int64_t number_;
  std::string symbol_;
  Operator op_ = Operator::add;
  std::vector<Expr> operands_;
};

}  // namespace kernary
