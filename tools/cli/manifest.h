#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cache/guard/guard.h"
#include "cache/types/target.h"

namespace kernary::cli {

/// The fields that a manifest sets to `*` in every guard.
struct Ignored {
  bool requires_grad = false;
  bool keys = false;
  bool strides = false;

  /// Throws if the field is not one of those.
  void add(std::string_view field);
  void apply_to(Guard& guard) const;
};

/// What to build. A recording is one too.
struct Manifest {
  struct Item {
    std::string text;  ///< A guard, not yet parsed.
    std::size_t line;
  };

  std::filesystem::path path;
  std::vector<Target> targets;
  std::vector<std::filesystem::path> kernels;
  Ignored ignored;
  std::vector<Item> calls;  ///< With `for` expanded.

  /// "model.json:12".
  [[nodiscard]] std::string place(const Item& item) const;
};

/// Reads text or JSON, or standard input for "-". Throws with the file, line and cause.
Manifest read_manifest(const std::filesystem::path& path);
/// The JSON half of `read_manifest`. The manifest must have its path.
void read_json_manifest(std::string text, Manifest& manifest);

/// Collects the mistakes in a manifest, so that all are reported at once.
class Problems {
 public:
  void add(const std::string& place, std::string_view cause);
  [[nodiscard]] bool any() const { return !lines_.empty(); }
  void throw_if_any() const;

 private:
  std::vector<std::string> lines_;
};

}  // namespace kernary::cli
