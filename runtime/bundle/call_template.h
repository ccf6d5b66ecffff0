#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kernary {

/// A call in a manifest, with the words that its `for` replaces.
class CallTemplate {
 public:
  struct Variable {
    std::string name;
    std::vector<std::string> values;
    /// A JSON literal among the values that the notation would take for a symbol, if any: "null".
    std::string literal{};
  };

  /// Throws if a variable has no values, is not in the text or has a literal where a size belongs,
  /// or if the calls are too many.
  CallTemplate(std::string_view text, std::vector<Variable> variables);

  /// How many calls it makes.
  [[nodiscard]] std::size_t count() const { return count_; }
  /// The length of all of them together.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// The first variable changes fastest.
  [[nodiscard]] std::string call(std::size_t number) const;

 private:
  /// A place where a variable stood.
  struct Gap {
    std::size_t at;
    std::size_t variable;
  };

  void measure();

  std::vector<Variable> variables_;
  std::string fixed_;  ///< The text without the variables.
  std::vector<Gap> gaps_;
  std::size_t count_ = 1;
  std::size_t bytes_ = 0;
};

}  // namespace kernary
