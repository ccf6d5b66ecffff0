#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cache/guard/product.h"

namespace kernary {

/// The values that a call gives to a guard's symbols. The names must outlive it.
class Symbols {
 public:
  void set(std::string_view name, std::int64_t value) {
    if (first_.size() == few) return set_among_many(name, value);
    if (first_.empty()) first_.reserve(8);
    first_.emplace_back(name, value);
  }
  [[nodiscard]] bool empty() const { return first_.empty(); }
  /// Null if the symbol has no value.
  [[nodiscard]] const std::int64_t* find(std::string_view name) const {
    for (const auto& [known, value] : first_) {
      // Most names are one letter, for which a call to memcmp would be most of the time.
      if (known[0] == name[0] && (known.size() + name.size() == 2 || known == name)) return &value;
    }
    return others_ ? find_among_many(name) : nullptr;
  }

 private:
  /// A search is fastest for so many. A list of tensors may have a symbol or more for each.
  static constexpr std::size_t few = 16;

  void set_among_many(std::string_view name, std::int64_t value);
  [[nodiscard]] const std::int64_t* find_among_many(std::string_view name) const;

  std::vector<std::pair<std::string_view, std::int64_t>> first_;
  std::optional<std::unordered_map<std::string_view, std::int64_t>> others_;
};

/// An integer expression over a guard's symbols. Constant parts are folded as it is built.
class Expr {
 public:
  /// Stored by name, so new ones can be added. `less` and `equal` give 0 or 1.
  enum class Operator : std::uint8_t { add, multiply, ceil_divide, modulo, min, max, less, equal };

  Expr(std::int64_t number = 0) : number_(number) {}  // NOLINT(google-explicit-constructor)
  explicit Expr(const Product& product);
  static Expr symbol(std::string name);
  /// Throws past `limits::expression_depth`, so that walking an expression cannot fill the stack.
  static Expr apply(Operator op, Expr a, Expr b);
  static std::int64_t compute(Operator op, std::int64_t a, std::int64_t b);

  /// Throws on overflow, a divisor that is not positive, or a symbol with no value.
  [[nodiscard]] std::int64_t evaluate(const Symbols& symbols) const {
    return is_number() ? number_ : evaluate_symbolic(symbols);
  }

  /// With `replace(name)` in place of each symbol.
  [[nodiscard]] Expr substituted(const std::function<Expr(const std::string&)>& replace) const;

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
  friend Expr operator+(Expr a, Expr b) { return apply(Operator::add, std::move(a), std::move(b)); }
  friend Expr operator-(Expr a, Expr b) { return std::move(a) + (std::move(b) * -1); }
  friend bool operator==(const Expr&, const Expr&) = default;

 private:
  [[nodiscard]] std::int64_t evaluate_symbolic(const Symbols& symbols) const;

  std::int64_t number_;
  std::string symbol_;
  Operator op_ = Operator::add;
  std::uint16_t depth_ = 0;
  std::vector<Expr> operands_;
};

Expr ceil_divide(Expr a, Expr b);
Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);
/// These two give 0 or 1.
Expr is_less(Expr a, Expr b);
Expr is_equal(Expr a, Expr b);
/// With each lone symbol once, and as a balanced tree, so that a long list makes no deep one.
Expr sum_of(std::span<const Expr> terms);

}  // namespace kernary
