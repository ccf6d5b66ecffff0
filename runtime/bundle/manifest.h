#pragma once

#include <kernary/bundle.h>

#include <filesystem>
#include <string>
#include <vector>

#include "cache/guard/guard.h"
#include "compiler/schedule/tuning.h"

namespace kernary {

/// The fields that a manifest sets to `*` in every guard.
struct IgnoredFields {
  bool requires_grad = false;
  bool keys = false;
  bool strides = false;

  /// Throws if the field is not one of those.
  void add(std::string_view field);
  void apply_to(Guard& guard) const;
};

/// Whether an object or a list comes first, after any comments.
bool looks_like_json(std::string_view text);
/// The JSON half of `parse_manifest`. The manifest must have its name.
void read_json_manifest(std::string text, const std::filesystem::path& folder, Manifest& manifest);

/// Any `targets` replace the manifest's, which default to `native`. `kernels` add to its own.
void override_manifest(Manifest& manifest, const std::vector<std::string>& targets,
                       const std::vector<std::filesystem::path>& kernels);

/// Where `tune` writes its choices. Empty unless the manifest is from a file.
std::filesystem::path tuning_file_of(const Manifest& manifest);
/// Empty if there is no such file.
Tuning read_tuning(const Manifest& manifest);

/// "model.json:12".
std::string location_of(const Manifest& manifest, const Manifest::Item& item);

/// Collects the errors in a manifest's calls, so that all are reported at once.
class Problems {
 public:
  void add(const std::string& location, ErrorCode code, std::string_view cause);
  [[nodiscard]] bool any() const { return !lines_.empty(); }
  /// Throws one error that lists them all, with the code of the first.
  void throw_if_any() const;

 private:
  std::vector<std::string> lines_;
  ErrorCode code_ = ErrorCode::invalid_argument;
};

}  // namespace kernary
