#include <unistd.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "cache/files.h"
#include "cache/text.h"
#include "tools/cli/manifest.h"

namespace kernary::cli {
namespace {

using Json = nlohmann::ordered_json;
using Substitutions = std::map<std::string, std::string, std::less<>>;

constexpr std::size_t most_expansions = 10'000'000;

std::string substitute(std::string_view text, const Substitutions& values) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = std::ranges::find_if_not(text, is_word_part) - text.begin();
    const std::string_view token = text.substr(0, std::max<std::size_t>(length, 1));
    const auto value = values.find(token);
    result += value != values.end() ? value->second : token;
    text.remove_prefix(token.size());
  }
  return result;
}

/// Stops at a key that its object has already, whose first value the parser would silently drop.
class RepeatedKeys final : public Json::json_sax_t {
 public:
  [[nodiscard]] const std::string& first() const { return last_key_; }

  bool start_object(std::size_t /*size*/) override {
    open_.emplace_back();
    return true;
  }
  bool key(std::string& name) override { return open_.back().insert(last_key_ = name).second; }
  bool end_object() override {
    open_.pop_back();
    return true;
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(std::int64_t /*value*/) override { return true; }
  bool number_unsigned(std::uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }
  bool start_array(std::size_t /*size*/) override { return true; }
  bool end_array() override { return true; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  std::vector<std::set<std::string>> open_;
  std::string last_key_;
};

/// The JSON library keeps no positions, so this reads the document in order and finds each string
/// in the text after the last.
class JsonReader {
 public:
  JsonReader(Manifest& manifest, std::string_view text) : manifest_(manifest), text_(text) {}

  void read() {
    const Json root = parse();
    try {
      if (!root.is_object()) fail("a JSON manifest must be an object with the key 'calls'");
      for (const auto& [key, value] : root.items()) read_field(key, value);
    } catch (const Error& error) {
      fail("{}:{}: {}", manifest_.path.string(), line_, error.what());
    }
  }

 private:
  [[nodiscard]] Json parse() {
    try {
      Json root = Json::parse(text_);
      RepeatedKeys repeats;
      if (!Json::sax_parse(text_, &repeats)) {
        const std::string& key = repeats.first();
        seen(key);
        seen(key);
        fail("{}:{}: the key '{}' is given twice in one object", manifest_.path.string(), line_,
             key);
      }
      return root;
    } catch (const Json::exception& error) {
      const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
      const std::string_view before = text_.substr(0, syntax != nullptr ? syntax->byte - 1 : 0);
      const std::string_view cause = error.what();
      fail("{}:{}: not valid JSON: {}", manifest_.path.string(),
           1 + std::ranges::count(before, '\n'), cause.substr(cause.find("] ") + 2));
    }
  }

  std::string seen(const std::string& string) {
    const std::size_t found = text_.find(Json(string).dump());
    if (found != std::string_view::npos) {
      line_ += std::ranges::count(text_.substr(0, found), '\n');
      text_.remove_prefix(found + string.size() + 2);
    }
    return string;
  }

  std::string string_in(std::string_view field, const Json& value) {
    if (!value.is_string()) fail("'{}' must hold strings, not {}", field, value.dump());
    return seen(value.get_ref<const std::string&>());
  }

  void read_field(const std::string& key, const Json& list) {
    const std::vector<std::string_view> keys = {"targets", "kernels", "ignore", "calls"};
    if (std::ranges::count(keys, seen(key)) == 0) {
      fail("unknown key '{}'; the keys are {}{}", key, fmt::join(keys, ", "),
           suggestion(key, keys));
    }
    if (!list.is_array()) fail("'{}' must be a list", key);
    for (const Json& item : list) {
      if (key == "targets") {
        manifest_.targets.push_back(Target::parse(string_in(key, item)));
      } else if (key == "kernels") {
        manifest_.kernels.push_back(manifest_.path.parent_path() / string_in(key, item));
        if (::access(manifest_.kernels.back().c_str(), R_OK) != 0) {
          fail_on_file("read", manifest_.kernels.back());
        }
      } else if (key == "ignore") {
        manifest_.ignored.add(string_in(key, item));
      } else if (item.is_object()) {
        read_template(item);
      } else {
        const std::string text = string_in(key, item);
        manifest_.calls.push_back({text, line_});
      }
    }
  }

  void read_template(const Json& object) {
    std::optional<Manifest::Item> pattern;
    Json variables = Json::object();
    for (const auto& [key, value] : object.items()) {
      if (seen(key) == "call") {
        const std::string text = string_in(key, value);
        pattern = {text, line_};
      } else if (key == "for") {
        if (!value.is_object())
          fail(R"('for' must be an object, such as {{"T": ["f32", "bf16"]}})");
        variables = value;
      } else {
        fail("unknown key '{}'; the keys here are call, for{}", key,
             suggestion(key, {"call", "for"}));
      }
    }
    if (!pattern) fail("an object in 'calls' needs the key 'call'");
    expand(*pattern, variables);
  }

  void expand(const Manifest::Item& pattern, const Json& variables) {
    std::size_t count = 1;
    for (const auto& [name, values] : variables.items()) {
      if (!values.is_array() || values.empty()) fail("'for' needs a list of values for {}", name);
      if (substitute(pattern.text, {{name, ""}}) == pattern.text) {
        fail("'for' gives values to {}, which is not a word in {}", name, pattern.text);
      }
      count *= values.size();
      if (count > most_expansions) fail("'for' makes more than {} calls", most_expansions);
    }
    for (std::size_t combination = 0; combination < count; ++combination) {
      Substitutions chosen;
      std::size_t rest = combination;
      for (const auto& [name, values] : variables.items()) {
        const Json& value = values[rest % values.size()];
        rest /= values.size();
        chosen[name] = value.is_string() ? value.get<std::string>()
                       : value.is_null() ? "none"
                                         : value.dump();
      }
      manifest_.calls.push_back({substitute(pattern.text, chosen), pattern.line});
    }
  }

  Manifest& manifest_;
  std::string_view text_;  ///< What follows the last string seen.
  std::size_t line_ = 1;
};

}  // namespace

void read_json_manifest(std::string_view text, Manifest& manifest) {
  JsonReader(manifest, text).read();
}

}  // namespace kernary::cli
