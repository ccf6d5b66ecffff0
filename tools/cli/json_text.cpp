#include "tools/cli/json_text.h"

#include <algorithm>
#include <set>

#include "cache/base/limits.h"
#include "cache/base/text.h"

namespace kernary::cli {
namespace {

/// Of the comment or the blank that starts the text, or 0.
std::size_t comment_or_blank_length(std::string_view text) {
  if (text.starts_with("//") || text.starts_with('#')) {
    return std::min(text.find('\n'), text.size());
  }
  if (!text.starts_with("/*")) return blank_length(text);
  const std::size_t close = text.find("*/", 2);
  return close == std::string_view::npos ? 0 : close + 2;
}

/// Of the string that starts the text, with its quotes.
std::size_t string_length(std::string_view text) {
  std::size_t length = 1;
  while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
  return std::min(length + 1, text.size());
}

/// Goes through a document without building it, and throws at the first thing that is wrong.
class JsonChecker final : public Json::json_sax_t {
 public:
  JsonChecker(std::string_view text, std::string_view name, std::span<const std::size_t> lines)
      : text_(text), name_(name), string_lines_(lines) {}

  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(std::int64_t /*value*/) override { return count(); }
  bool number_unsigned(std::uint64_t /*value*/) override { return count(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return count(); }
  bool binary(Json::binary_t& /*value*/) override { return count(); }
  bool string(std::string& /*value*/) override {
    line_ = string_lines_[strings_++];
    return count();
  }

  bool key(std::string& key) override {
    line_ = string_lines_[strings_++];
    // The library would silently drop the first value.
    if (!keys_.back().insert(key).second) {
      refuse(fmt::format("the key '{}' is given twice in one object", printable(key)));
    }
    return within(limits::json_keys, keys_.back().size());
  }

  bool parse_error(std::size_t bytes_read, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::size_t at = std::min(bytes_read - 1, text_.size());
    const std::string_view before = trim(text_.substr(0, at));
    const std::string_view rest = text_.substr(at);
    line_ = 1 + std::ranges::count(text_.substr(0, at), '\n');
    if (before.ends_with(',') && (rest.starts_with(']') || rest.starts_with('}'))) {
      refuse(fmt::format("not valid JSON: remove the comma before '{}'", rest.front()));
    }
    if (rest.starts_with('\'')) refuse("not valid JSON: its strings need double quotes");
    const std::string_view cause = error.what();
    if (!rest.empty() && !is_graphic(rest.front()) && cause.find("invalid literal") != cause.npos &&
        blank_length(rest) == 0) {
      refuse("not valid JSON: it has " + describe_first_character(rest));
    }
    constexpr std::size_t longest_cause = 300;
    refuse("not valid JSON: " + printable(cause.substr(cause.find("] ") + 2, longest_cause)));
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const { fail("{}:{}: {}", name_, line_, cause); }

  [[nodiscard]] bool within(const Limit& limit, std::size_t count) const {
    if (count > limit.most) refuse(limit.complaint());
    return true;
  }
  bool count() { return within(limits::json_values, ++values_); }
  bool open() {
    keys_.emplace_back();
    return within(limits::nesting, keys_.size()) && count();
  }
  bool close() {
    keys_.pop_back();
    return true;
  }

  std::string_view text_;
  std::string_view name_;
  std::span<const std::size_t> string_lines_;
  std::vector<std::set<std::string>> keys_;  ///< For each open object or list.
  std::size_t strings_ = 0;
  std::size_t values_ = 0;
  std::size_t line_ = 1;
};

/// Puts spaces in place of comments and unusual blanks, and returns the line of each string.
std::vector<std::size_t> make_plain(std::string& text) {
  std::vector<std::size_t> string_lines;
  std::size_t line = 1;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = std::string_view(text).substr(at);
    if (rest.starts_with('"')) {
      limits::json_values.check(string_lines.size());
      string_lines.push_back(line);
      at += string_length(rest);
      continue;
    }
    const std::size_t length = comment_or_blank_length(rest);
    if (length == 0 && rest.starts_with("/*")) break;  // It never ends, which the parser will say.
    for (char& each : std::span(text).subspan(at, length)) {
      line += each == '\n' ? 1 : 0;
      if (each != '\n') each = ' ';
    }
    at += std::max<std::size_t>(length, 1);
  }
  return string_lines;
}

}  // namespace

bool looks_like_json(std::string_view text) {
  while (const std::size_t length = comment_or_blank_length(text)) text.remove_prefix(length);
  return text.starts_with('{') || text.starts_with('[');
}

JsonText parse_json_text(std::string text, std::string_view name) {
  std::vector<std::size_t> string_lines = make_plain(text);
  JsonChecker checker(text, name, string_lines);
  Json::sax_parse(text, &checker);
  return {Json::parse(text), std::move(string_lines)};
}

}  // namespace kernary::cli
