#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cache/store/store.h"
#include "compiler/frontend/op_definition.h"

namespace kernary {

/// Finds ops by name. Immutable, so safe to share between threads.
class Catalog {
 public:
  /// Each path is a kernel file, or a folder to search for them. Throws if a declaration is wrong,
  /// if two files declare one op, or if two bundles disagree about a user's op.
  Catalog(std::span<const std::filesystem::path> kernels,
          std::span<const std::unique_ptr<Store>> bundles);

  /// From a kernel file, else a bundle's user op, else a built-in, else a bundle's built-in.
  /// Failing those, `foreach_NAME` is made from NAME. A kernel file is read afresh each time.
  [[nodiscard]] OpDefinition resolve(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return find(name).has_value(); }
  /// Sorted, without those that `resolve` makes.
  [[nodiscard]] std::vector<std::string> names() const;

 private:
  struct BundledOp {
    OpRecord record;
    std::string bundle;
  };

  /// The ops that a graph reaches. One is null while its own callees are being resolved.
  using Callees = std::map<std::string, std::shared_ptr<const OpDefinition>, std::less<>>;

  OpDefinition resolve(std::string_view name, Callees& callees, std::size_t depth) const;
  [[nodiscard]] OpDefinition find_or_fail(std::string_view name) const;
  [[nodiscard]] std::optional<OpDefinition> find(std::string_view name) const;
  void add_kernels(const std::filesystem::path& path);
  std::size_t add_file(const std::filesystem::path& path);
  void add_bundle(Store& bundle);

  std::map<std::string, std::filesystem::path, std::less<>> files_;
  std::map<std::string, BundledOp, std::less<>> bundled_;
};

/// Throws if two bundles' ops of one name cannot be used together.
void check_agreement(const OpRecord& a, std::string_view bundle_a, const OpRecord& b,
                     std::string_view bundle_b);

}  // namespace kernary
