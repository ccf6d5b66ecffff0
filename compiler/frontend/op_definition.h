#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cache/store/records.h"
#include "compiler/frontend/declaration.h"
#include "compiler/frontend/sources.h"
#include "compiler/plan/plan.h"

namespace kernary {

inline constexpr std::string_view foreach_prefix = "foreach_";

class OpDefinition;
using FindCallee = std::function<std::shared_ptr<const OpDefinition>(const std::string& name)>;

/// An op: its overloads, and its source if that is loaded. Immutable once it is linked.
class OpDefinition {
 public:
  /// Reads the file and all that it includes. Throws if it does not declare the op.
  static OpDefinition from_file(const std::filesystem::path& path, std::string_view name);
  static std::optional<OpDefinition> built_in(std::string_view name);
  /// Such an op can be bound and planned, but not compiled.
  static OpDefinition from_bundle(const OpRecord& record);

  /// Gives a graph the ops that it calls. Does nothing to any other op.
  void link(const FindCallee& find);

  /// The op `foreach_NAME`, which has this one's body. Nothing unless this one is elementwise.
  [[nodiscard]] std::optional<OpDefinition> over_lists() const;

  [[nodiscard]] const std::string& name() const { return overloads_.front().name; }
  [[nodiscard]] bool is_built_in() const { return built_in_; }
  [[nodiscard]] const std::vector<Declaration>& overloads() const { return overloads_; }
  [[nodiscard]] const std::vector<Schema>& schemas() const { return schemas_; }
  /// The highest that any overload declares.
  [[nodiscard]] std::int64_t revision() const;
  [[nodiscard]] const std::string& source_digest() const { return source_digest_; }
  /// Null for an op that is known only from a bundle.
  [[nodiscard]] const std::shared_ptr<const Sources>& sources() const { return sources_; }
  /// Those among its own and its callees' that may need another compiler than the usual one.
  [[nodiscard]] const SourceSet& with_libraries() const { return with_libraries_; }
  /// Every file on disk that it is built from: for a graph, its weights and its callees' files too.
  [[nodiscard]] std::set<std::filesystem::path> input_files() const;
  [[nodiscard]] OpRecord record() const;

  [[nodiscard]] Binding bind(Guard given) const;

  struct PlannedCall {
    Call call;
    Plan plan;
  };
  /// Throws if the call is not concrete, or is not one that the op can serve.
  [[nodiscard]] PlannedCall plan_call(Guard given) const;

 private:
  OpDefinition(std::vector<Declaration> overloads, bool built_in);
  static OpDefinition from_source(const std::filesystem::path& path, std::string content,
                                  std::string_view name, bool built_in);

  std::vector<Declaration> overloads_;
  std::vector<Schema> schemas_;
  bool built_in_;
  std::string source_digest_;
  std::shared_ptr<const Sources> sources_;
  SourceSet with_libraries_;
};

/// The declarations in a kernel file's text. A mistake is thrown with the path and line.
std::vector<Declaration> declarations_in(const std::filesystem::path& path,
                                         std::string_view source);

std::vector<std::string_view> built_in_names();

}  // namespace kernary
