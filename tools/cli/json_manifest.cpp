#include <unistd.h>

#include <algorithm>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "tools/cli/call_template.h"
#include "tools/cli/json_text.h"
#include "tools/cli/manifest.h"

namespace kernary::cli {
namespace {

/// Meets the document's strings in their order, which is how it knows its line.
class JsonReader {
 public:
  JsonReader(Manifest& manifest, std::string text)
      : manifest_(manifest), json_(parse_json_text(std::move(text), manifest.path.string())) {}

  void read() {
    try {
      if (!json_.root.is_object()) fail("a JSON manifest must be an object with the key 'calls'");
      for (const auto& [key, value] : json_.root.items()) read_field(key, value);
    } catch (const Error& error) {
      fail("{}:{}: {}", manifest_.path.string(), line_, error.what());
    }
    // Only now, when all of them together are known to be within the limits.
    manifest_.calls.reserve(calls_);
    for (const auto& [calls, line] : templates_) {
      for (std::size_t i = 0; i < calls.count(); ++i)
        manifest_.calls.push_back({calls.call(i), line});
    }
  }

 private:
  void meet_string() { line_ = json_.string_lines.at(strings_++); }

  void pass_strings_in(const Json& value) {
    if (value.is_string()) ++strings_;
    if (value.is_object()) strings_ += value.size();
    if (!value.is_structured()) return;
    for (const Json& item : value) pass_strings_in(item);
  }

  const std::string& string_in(std::string_view field, const Json& value) {
    if (!value.is_string()) fail("'{}' must hold strings, not {:.100}", field, value.dump());
    meet_string();
    return value.get_ref<const std::string&>();
  }

  void read_field(const std::string& key, const Json& list) {
    meet_string();
    const std::vector<std::string_view> keys = {"targets", "kernels", "ignore", "calls"};
    if (std::ranges::count(keys, key) == 0) {
      fail("unknown key '{}'; the keys are {}{}", printable(key), fmt::join(keys, ", "),
           suggestion(key, keys));
    }
    if (!list.is_array()) fail("'{}' must be a list", key);
    for (const Json& item : list) {
      if (key == "targets") {
        manifest_.targets.push_back(Target::parse(string_in(key, item)));
      } else if (key == "kernels") {
        add_kernels(string_in(key, item));
      } else if (key == "ignore") {
        manifest_.ignored.add(string_in(key, item));
      } else if (item.is_object()) {
        read_template(item);
      } else {
        const std::string& text = string_in(key, item);
        add_calls({text, {}}, line_);
      }
    }
  }

  void add_kernels(const std::string& path) {
    limits::string_bytes.check(path.size());
    limits::kernel_files.check(manifest_.kernels.size() + 1);
    if (path.find('\0') != std::string::npos) fail("a path cannot hold a NUL");
    const auto& kernels = manifest_.kernels.emplace_back(manifest_.path.parent_path() / path);
    if (::access(kernels.c_str(), R_OK) != 0) fail_on_file("read", kernels);
  }

  void read_template(const Json& object) {
    std::optional<Manifest::Item> pattern;
    std::vector<CallTemplate::Variable> variables;
    for (const auto& [key, value] : object.items()) {
      meet_string();
      if (key == "call") {
        const std::string& text = string_in(key, value);
        pattern = {text, line_};
      } else if (key == "for") {
        variables = read_variables(value);
      } else {
        fail("unknown key '{}'; the keys here are call, for{}", printable(key),
             suggestion(key, {"call", "for"}));
      }
    }
    if (!pattern) fail("an object in 'calls' needs the key 'call'");
    line_ = pattern->line;
    add_calls({pattern->text, std::move(variables)}, line_);
  }

  std::vector<CallTemplate::Variable> read_variables(const Json& object) {
    if (!object.is_object()) fail(R"('for' must be an object, such as {{"T": ["f32", "bf16"]}})");
    pass_strings_in(object);
    std::vector<CallTemplate::Variable> variables;
    for (const auto& [name, values] : object.items()) {
      if (!values.is_array()) fail("'for' needs a list of values for {}", name);
      variables.push_back({name, {}});
      for (const Json& value : values) {
        variables.back().values.push_back(value.is_string() ? value.get<std::string>()
                                          : value.is_null() ? "none"
                                                            : value.dump());
      }
    }
    return variables;
  }

  void add_calls(CallTemplate calls, std::size_t line) {
    limits::calls.check(calls_ += calls.count());
    limits::file_bytes.check(bytes_ += calls.bytes());
    templates_.emplace_back(std::move(calls), line);
  }

  Manifest& manifest_;
  JsonText json_;
  std::size_t strings_ = 0;  ///< How many it has met.
  std::size_t line_ = 1;
  std::vector<std::pair<CallTemplate, std::size_t>> templates_;  ///< Each with its line.
  std::size_t calls_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

void read_json_manifest(std::string text, Manifest& manifest) {
  JsonReader(manifest, std::move(text)).read();
}

}  // namespace kernary::cli
