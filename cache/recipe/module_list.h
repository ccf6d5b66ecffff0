#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace kernary {

/// A function of a CUDA image that holds several modules. Its compiler chose how it is launched.
struct ListedFunction {
  std::string symbol;
  std::string_view module;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  unsigned parameters = 0;  ///< Those beyond the recipe's are null pointers.
};

/// By the names that recipes use. Empty if the image is one module. Throws if the list is
/// malformed. docs/formats.md gives its form.
std::map<std::string, ListedFunction> listed_functions(std::string_view image);

}  // namespace kernary
