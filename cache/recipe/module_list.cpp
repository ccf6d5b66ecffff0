#include "cache/recipe/module_list.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "cache/base/text.h"
#include "cache/recipe/recipe.h"

namespace kernary {

std::map<std::string, ListedFunction> listed_functions(std::string_view image) {
  constexpr std::string_view mark = "KRNYLIST";
  const auto require = [](bool holds) {
    if (!holds) fail(ErrorCode::load, "an artifact's list of modules is malformed");
  };
  if (!image.ends_with(mark)) return {};
  std::uint64_t length = 0;
  require(image.size() >= mark.size() + sizeof length);
  image.remove_suffix(mark.size() + sizeof length);
  std::memcpy(&length, image.end(), sizeof length);
  require(length <= image.size());
  const auto list = nlohmann::json::parse(image.substr(image.size() - length), nullptr, false);
  image.remove_suffix(length);
  require(list.is_object());

  std::map<std::string, ListedFunction> functions;
  for (const auto& item : list.items()) {
    const nlohmann::json& fields = item.value();
    const auto number = [&](const char* name, std::uint64_t most) {
      require(fields.contains(name) && fields[name].is_number_unsigned() && fields[name] <= most);
      return fields[name].get<std::uint64_t>();
    };
    require(fields.contains("symbol") && fields["symbol"].is_string());
    const std::uint64_t offset = number("offset", image.size());
    functions[item.key()] = {fields["symbol"].get<std::string>(),
                             image.substr(offset, number("bytes", image.size() - offset)),
                             static_cast<unsigned>(number("threads", 1024)),
                             static_cast<unsigned>(number("shared_bytes", INT32_MAX)),
                             static_cast<unsigned>(number("parameters", Recipe::Grid::most_words))};
  }
  return functions;
}

}  // namespace kernary
