#include "cache/base/characters.h"

#include <fmt/format.h>
#include <utf8.h>

namespace kernary {
namespace {

struct Character {
  char32_t code = 0;
  std::size_t length = 0;  ///< 0 if the text is empty or does not start with UTF-8.
};

Character first_character(std::string_view text) {
  if (text.empty()) return {};
  if (static_cast<unsigned char>(text.front()) < 0x80)
    return {static_cast<char32_t>(text.front()), 1};
  const std::string_view longest = text.substr(0, 4);
  if (utf8::find_invalid(longest) == 0) return {};
  const char* next = longest.data();
  const char32_t code = utf8::unchecked::next(next);
  return {code, static_cast<std::size_t>(next - longest.data())};
}

bool is_control(char32_t code) { return code < 0x20 || (code >= 0x7F && code < 0xA0); }

}  // namespace

std::size_t blank_length(std::string_view text) {
  const auto [code, length] = first_character(text);
  const bool is_blank = code == ' ' || (code >= '\t' && code <= '\r') || code == 0xA0 ||
                        (code >= 0x2000 && code <= 0x200B) || code == 0x202F || code == 0x3000 ||
                        code == 0xFEFF;
  return is_blank ? length : 0;
}

std::string_view trim(std::string_view text) {
  while (const std::size_t length = blank_length(text)) text.remove_prefix(length);
  for (std::size_t length = 1; length <= 3 && length <= text.size(); ++length) {
    if (blank_length(text.substr(text.size() - length)) != length) continue;
    text.remove_suffix(length);
    length = 0;
  }
  return text;
}

std::string describe_first_character(std::string_view text) {
  const auto [code, length] = first_character(text);
  const auto byte = static_cast<unsigned char>(text.front());
  const std::string_view shown = text.substr(0, length);
  if (length == 0) return fmt::format("the byte {:#04x}, which is not UTF-8", byte);
  if (is_control(code)) return fmt::format("the control character {}", printable(shown));
  if (code >= 0x2018 && code <= 0x201F) {
    return fmt::format("the curly quote {}; type a straight one", shown);
  }
  if ((code >= 0x2010 && code <= 0x2015) || code == 0x2212) {
    return fmt::format("the dash {}; type a plain -", shown);
  }
  if (length == 1) return fmt::format("'{}'", shown);
  return fmt::format("'{}' (U+{:04X})", shown, std::uint32_t{code});
}

bool is_utf8(std::string_view text) { return utf8::is_valid(text); }

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    const bool is_plain = length != 0 && !is_control(code);
    if (is_plain) {
      shown += text.substr(0, length);
    } else if (code == '\n' || code == '\r' || code == '\t') {
      shown += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    text.remove_prefix(is_plain ? length : 1);
  }
  return shown;
}

}  // namespace kernary
