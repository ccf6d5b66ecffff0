// Manifests in JSON. The parser's callback reads each value as it comes, so the stream's position
// gives its line, and the document is never held in memory.

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/types/target.h"
#include "runtime/bundle/call_template.h"
#include "runtime/bundle/manifest.h"

namespace kernary {
namespace {

/// The length of the comment or the blank that starts the text, or 0.
std::size_t comment_or_blank_length(std::string_view text) {
  if (text.starts_with("//") || text.starts_with('#')) {
    return std::min(text.find('\n'), text.size());
  }
  if (!text.starts_with("/*")) return blank_length(text);
  const std::size_t close = text.find("*/", 2);
  return close == std::string_view::npos ? 0 : close + 2;
}

/// Replaces comments and Unicode blanks with spaces: the parser knows neither those nor `#`.
std::string with_plain_blanks(std::string text) {
  bool in_string = false;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = std::string_view(text).substr(at);
    const std::size_t length = in_string ? 0 : comment_or_blank_length(rest);
    if (length == 0 && !in_string && rest.starts_with("/*")) break;  // The parser will refuse it.
    std::ranges::replace_if(
        std::span(text).subspan(at, length), [](char c) { return c != '\n'; }, ' ');
    if (length == 0 && text[at] == '"') in_string = !in_string;
    at += std::max<std::size_t>(length, in_string && text[at] == '\\' ? 2 : 1);
  }
  return text;
}

class JsonManifestReader {
 public:
  JsonManifestReader(std::string text, std::filesystem::path folder, Manifest& manifest)
      : stream_(with_plain_blanks(std::move(text))),
        folder_(std::move(folder)),
        manifest_(manifest) {}

  void read() {
    try {
      parse();
    } catch (const Error& error) {
      fail_within(fmt::format("{}:{}", manifest_.name, line_), error);
    }
    // Only now, when all of them together are known to be within the limits.
    manifest_.calls.reserve(calls_);
    for (const auto& [calls, line] : templates_) {
      for (std::size_t i = 0; i < calls.count(); ++i) {
        manifest_.calls.push_back({calls.call(i), line});
      }
    }
  }

 private:
  using Json = nlohmann::json;
  using Event = Json::parse_event_t;

  /// What the parser's depths stand for in {"calls": [{"for": {"T": ["f32"]}}]}.
  enum class Depth : std::uint8_t { root, field, item, template_field, variable, variable_value };

  void parse() {
    try {
      std::ignore = Json::parse(stream_, [this](int depth, Event event, const Json& value) {
        advance_to(stream_.view().size() - stream_.rdbuf()->in_avail());
        visit(static_cast<Depth>(depth), event, value);
        return event == Event::key || event == Event::object_start || event == Event::array_start;
      });
    } catch (const Json::parse_error& error) {
      advance_to(std::min(error.byte - 1, stream_.view().size()));
      fail("not valid JSON: {}", describe(error));
    } catch (const Json::out_of_range&) {
      fail("not valid JSON: a number is too large");
    }
  }

  void advance_to(std::size_t position) {
    if (position < position_) line_ = 1, position_ = 0;
    line_ += std::ranges::count(stream_.view().substr(position_, position - position_), '\n');
    position_ = position;
  }

  /// Names the usual slips, and leaves the rest to the parser's own words.
  [[nodiscard]] std::string describe(const Json::parse_error& error) const {
    const std::string_view rest = stream_.view().substr(position_);
    const std::string_view cause = error.what();
    if (trim(stream_.view().substr(0, position_)).ends_with(',') &&
        (rest.starts_with(']') || rest.starts_with('}'))) {
      return fmt::format("remove the comma before '{}'", rest.front());
    }
    if (rest.starts_with('\'')) return "its strings need double quotes";
    if (!rest.empty() && !is_graphic(rest.front()) && blank_length(rest) == 0 &&
        cause.find("invalid literal") != std::string_view::npos) {
      return "it has " + describe_first_character(rest);
    }
    constexpr std::size_t longest_cause = 300;
    return printable(cause.substr(cause.find("] ") + 2, longest_cause));
  }

  void visit(Depth depth, Event event, const Json& value) {
    if (event == Event::key) return read_key(depth, value.get_ref<const std::string&>());
    if (event == Event::object_end && depth == Depth::item) return finish_template();
    if (event == Event::object_end || event == Event::array_end) return;
    limits::json_values.check(++values_);
    if (event == Event::object_start) keys_[depth].clear();
    switch (depth) {
      case Depth::root:
        if (event == Event::object_start) return;
        fail("a JSON manifest must be an object with the key 'calls'");
      case Depth::field:
        if (event == Event::array_start) return;
        fail("'{}' must be a list", field_);
      case Depth::item:
        if (event == Event::object_start && field_ == "calls") return;
        return read_item(string_in(field_, event, value));
      case Depth::template_field:
        if (template_field_ == "call") {
          call_ = {string_in("call", event, value), line_};
        } else if (event != Event::object_start) {
          fail(R"('for' must be an object, such as {{"T": ["f32", "bf16"]}})");
        }
        return;
      case Depth::variable:
        if (event == Event::array_start) return;
        fail("'for' needs a list of values for {}", printable(variables_.back().name));
      case Depth::variable_value:
        return read_variable_value(event, value);
    }
  }

  void read_key(Depth depth, const std::string& key) {
    std::set<std::string>& seen = keys_[static_cast<Depth>(static_cast<int>(depth) - 1)];
    if (!seen.insert(key).second) fail("the key '{}' is given twice in one object", printable(key));
    limits::json_keys.check(seen.size());
    if (depth == Depth::field) {
      field_ = one_of({"targets", "kernels", "ignore", "calls"}, key);
    } else if (depth == Depth::template_field) {
      template_field_ = one_of({"call", "for"}, key);
    } else {
      variables_.push_back({key, {}});
    }
  }

  static std::string one_of(const std::vector<std::string_view>& keys, const std::string& key) {
    if (std::ranges::count(keys, key) != 0) return key;
    fail("unknown key '{}'; the keys here are {}{}", printable(key), fmt::join(keys, ", "),
         suggestion(key, keys));
  }

  static std::string shown(Event event, const Json& value) {
    if (event == Event::value) return value.dump();
    return event == Event::array_start ? "a list" : "an object";
  }

  static std::string string_in(std::string_view field, Event event, const Json& value) {
    if (!value.is_string()) fail("'{}' must hold strings, not {}", field, shown(event, value));
    return value.get<std::string>();
  }

  void read_item(std::string text) {
    if (field_ == "calls") return add_calls({text, {}}, line_);
    if (field_ == "kernels") return add_kernels(text);
    // These are checked here, where an error has a line.
    if (field_ == "targets") {
      Target::parse(text);
      manifest_.targets.push_back(std::move(text));
    } else {
      IgnoredFields().add(text);
      manifest_.ignore.push_back(std::move(text));
    }
  }

  void read_variable_value(Event event, const Json& value) {
    CallTemplate::Variable& variable = variables_.back();
    if (event != Event::value) {
      fail(R"('for' gives {} {} as a value. Write it as a string, such as "[0,1]".)",
           printable(variable.name), shown(event, value));
    }
    if (value.is_null() || value.is_boolean()) variable.literal = value.dump();
    variable.values.push_back(value.is_string() ? value.get<std::string>()
                              : value.is_null() ? "none"
                                                : value.dump());
  }

  void add_kernels(const std::string& path) {
    limits::string_bytes.check(path.size());
    limits::kernel_files.check(manifest_.kernels.size() + 1);
    if (path.find('\0') != std::string::npos) fail("a path cannot hold a NUL");
    const auto& kernels = manifest_.kernels.emplace_back(folder_ / path);
    if (::access(kernels.c_str(), R_OK) != 0) fail_on_file("read", kernels);
  }

  void finish_template() {
    if (!call_) fail("an object in 'calls' needs the key 'call'");
    const Manifest::Item call = *std::exchange(call_, std::nullopt);
    const std::size_t current = std::exchange(line_, call.line);  // An error is the call's.
    add_calls({call.text, std::exchange(variables_, {})}, call.line);
    line_ = current;
  }

  void add_calls(CallTemplate calls, std::size_t line) {
    limits::calls.check(calls_ += calls.count());
    limits::file_bytes.check(bytes_ += calls.bytes());
    templates_.emplace_back(std::move(calls), line);
  }

  std::istringstream stream_;
  std::filesystem::path folder_;
  Manifest& manifest_;
  std::size_t position_ = 0;
  std::size_t line_ = 1;  ///< Of `position_`.

  std::map<Depth, std::set<std::string>> keys_;  ///< Those seen in each open object.
  std::string field_;
  std::string template_field_;
  std::optional<Manifest::Item> call_;
  std::vector<CallTemplate::Variable> variables_;

  std::vector<std::pair<CallTemplate, std::size_t>> templates_;  ///< Each with its line.
  std::size_t values_ = 0;
  std::size_t calls_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

bool looks_like_json(std::string_view text) {
  while (const std::size_t length = comment_or_blank_length(text)) text.remove_prefix(length);
  return text.starts_with('{') || text.starts_with('[');
}

void read_json_manifest(std::string text, const std::filesystem::path& folder, Manifest& manifest) {
  JsonManifestReader(std::move(text), folder, manifest).read();
}

std::string to_json(const Manifest& manifest, const std::filesystem::path& folder) {
  nlohmann::ordered_json json = nlohmann::ordered_json::object();
  const auto add = [&](const char* field, const std::string& text) {
    if (!is_utf8(text)) fail("JSON cannot hold {}, which is not UTF-8", printable(text));
    json[field].push_back(text);
  };
  for (const std::string& target : manifest.targets) add("targets", target);
  for (const std::filesystem::path& path : manifest.kernels) {
    add("kernels", std::filesystem::proximate(path, folder.empty() ? "." : folder));
  }
  for (const std::string& field : manifest.ignore) add("ignore", field);
  for (const Manifest::Item& item : manifest.calls) add("calls", item.text);
  return json.dump(2);
}

}  // namespace kernary
