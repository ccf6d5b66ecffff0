#include "runtime/bundle/manifest.h"

#include <set>

#include "cache/base/files.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "cache/types/key_rules.h"

namespace kernary {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kernels_directive = "#kernels ";

/// A line that names no file is an ordinary comment.
void read_kernels_directives(std::string_view text, const fs::path& folder, Manifest& manifest) {
  std::set<fs::path> seen;
  for (std::size_t at = 0; (at = text.find(kernels_directive, at)) != std::string_view::npos;) {
    const bool starts_line = at == 0 || text[at - 1] == '\n';
    at += kernels_directive.size();
    if (!starts_line) continue;
    const std::string_view name = trim(text.substr(at, text.find('\n', at) - at));
    std::error_code ignored;
    if (name.empty() || !fs::exists(folder / name, ignored) || !seen.emplace(name).second) continue;
    limits::kernel_files.check(seen.size());
    manifest.kernels.push_back(folder / name);
  }
}

}  // namespace

void IgnoredFields::add(std::string_view field) {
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

void IgnoredFields::apply_to(Guard& guard) const {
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

Manifest parse_manifest(std::string text, std::string name, const std::filesystem::path& folder) {
  Manifest manifest{.name = std::move(name)};
  if (text.size() > limits::file_bytes.most) {
    fail("{}: {}", manifest.name, limits::file_bytes.complaint());
  }
  if (looks_like_json(text)) {
    read_json_manifest(std::move(text), folder, manifest);
    return manifest;
  }
  try {
    for (const Line& line : lines_of(text)) {
      manifest.calls.push_back({std::string(line.text), line.number});
    }
    read_kernels_directives(text, folder, manifest);
  } catch (const Error& error) {
    fail_within(manifest.name, error);
  }
  return manifest;
}

Manifest read_manifest(const std::filesystem::path& file) {
  Manifest manifest = parse_manifest(read_text_file(file), file, file.parent_path());
  manifest.file = file;
  return manifest;
}

Manifest manifest_of(std::span<const std::string> guards) {
  limits::calls.check(guards.size());
  Manifest manifest;
  for (const std::string& guard : guards) {
    manifest.calls.push_back({guard, manifest.calls.size() + 1});
  }
  return manifest;
}

std::string to_text(const Manifest& manifest, const fs::path& folder) {
  std::string directives;
  for (const fs::path& kernels : manifest.kernels) {
    const std::string path =
        folder.empty() ? fs::absolute(kernels) : fs::proximate(kernels, folder);
    if (printable(path) != path || trim(path) != path) {
      fail("a line of text cannot hold the path {}", printable(path));
    }
    directives += fmt::format("{}{}\n", kernels_directive, path);
  }
  return directives + join(manifest.calls, "\n", [](const Manifest::Item& item) {
           return item.comment.empty() ? item.text
                                       : fmt::format("{}  # {}", item.text, item.comment);
         });
}

void override_manifest(Manifest& manifest, const std::vector<std::string>& targets,
                       const std::vector<fs::path>& kernels) {
  if (!targets.empty()) manifest.targets = targets;
  if (manifest.targets.empty()) manifest.targets = {"native"};
  manifest.kernels.insert(manifest.kernels.end(), kernels.begin(), kernels.end());
}

fs::path tuning_file_of(const Manifest& manifest) {
  return manifest.file.empty() ? fs::path() : fs::path(manifest.file).replace_extension(".tuning");
}

Tuning read_tuning(const Manifest& manifest) {
  const fs::path file = tuning_file_of(manifest);
  return file != manifest.file && fs::exists(file) ? Tuning(read_text_file(file), file) : Tuning();
}

std::string location_of(const Manifest& manifest, const Manifest::Item& item) {
  return fmt::format("{}:{}", manifest.name, item.line);
}

void Problems::add(const std::string& location, ErrorCode code, std::string_view cause) {
  if (!any()) code_ = code;
  std::string line = fmt::format("{}: {}", location, cause);
  if (lines_.empty() || lines_.back() != line) lines_.push_back(std::move(line));
}

void Problems::throw_if_any() const {
  if (!any()) return;
  const std::string heading = lines_.size() == 1 ? "" : fmt::format("{} errors:\n", lines_.size());
  if (code_ == ErrorCode::compile) fail<CompileError>("{}{}", heading, fmt::join(lines_, "\n"));
  fail(code_, "{}{}", heading, fmt::join(lines_, "\n"));
}

}  // namespace kernary
