#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kernary {

/// A preprocessor directive in C++ source.
struct Directive {
  std::string text;   ///< What follows the `#`, on one line and without comments.
  std::size_t line;   ///< Of the `#`, from 1.
  std::size_t begin;  ///< Offset of the `#`.
  std::size_t end;    ///< Offset of the newline that ends it.
};

/// Every directive that is not inside a comment or a string. Conditions are not evaluated.
std::vector<Directive> find_directives(std::string_view source);

}  // namespace kernary
