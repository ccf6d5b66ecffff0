#include "tools/cli/manifest.h"

#include <unistd.h>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "cache/types/key_rules.h"
#include "tools/cli/json_text.h"

namespace kernary::cli {

void Ignored::add(std::string_view field) {
  if (field == "requires_grad") {
    requires_grad = true;
  } else if (field == "keys") {
    keys = true;
  } else if (field == "strides") {
    strides = true;
  } else {
    fail("cannot ignore '{}', only requires_grad, keys and strides{}", field,
         suggestion(field, {"requires_grad", "keys", "strides"}));
  }
}

void Ignored::apply_to(Guard& guard) const {
  // Above any number that the parser gave to a `*`. Binding numbers them all afresh.
  std::size_t wildcards = 1U << 30;
  for_each_tensor(guard, [&](const std::string&, TensorPattern& tensor) {
    if (requires_grad) tensor.requires_grad.reset();
    // `*` would not accept keys such as Negative, so a guard that names one keeps its keys.
    if (keys && tensor.keys && holds_plain_values(*tensor.keys, tensor.device_type)) {
      tensor.keys.reset();
    }
    for (Product& stride : tensor.strides) {
      if (strides) stride = Product::symbol(wildcard_name(wildcards++));
    }
  });
}

std::string Manifest::place(const Item& item) const {
  return fmt::format("{}:{}", path.string(), item.line);
}

Manifest read_manifest(const std::filesystem::path& path) {
  Manifest manifest{.path = path};
  std::string text = path == "-"
                         ? TextReader(STDIN_FILENO, "standard input").read_all(limits::file_bytes)
                         : read_text_file(path);
  if (looks_like_json(text)) {
    read_json_manifest(std::move(text), manifest);
    return manifest;
  }
  try {
    for (const Line& line : lines_of(text)) {
      manifest.calls.push_back({std::string(line.text), line.number});
    }
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
  return manifest;
}

void Problems::add(const std::string& place, std::string_view cause) {
  std::string line = fmt::format("{}: {}", place, cause);
  if (lines_.empty() || lines_.back() != line) lines_.push_back(std::move(line));
}

void Problems::throw_if_any() const {
  if (lines_.size() == 1) throw Error(lines_.front());
  if (any()) fail("{} errors:\n{}", lines_.size(), fmt::join(lines_, "\n"));
}

}  // namespace kernary::cli
