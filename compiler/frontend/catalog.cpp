#include "compiler/frontend/catalog.h"

#include <algorithm>
#include <set>

#include "cache/base/limits.h"
#include "cache/base/text.h"
#include "compiler/frontend/python_file.h"

namespace kernary {

namespace fs = std::filesystem;

namespace {

/// Most Python files in a folder have nothing to do with Kernary, and may be in any state.
bool has_triton_kernels(const fs::path& path) {
  try {
    return is_python(path) && !find_python_pragmas(read_source(path)).empty();
  } catch (const Error&) {
    return false;
  }
}

std::set<fs::path> kernel_files_under(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator item(folder, error); !error && item != fs::end(item);
       item.increment(error)) {
    const fs::path extension = item->path().extension();
    if (item->path().filename().string().starts_with('.')) {
      item.disable_recursion_pending();
    } else if (extension == ".cpp" || extension == ".cu" || extension == ".h" ||
               extension == ".kgraph" || has_triton_kernels(item->path())) {
      if (std::error_code ignored; !item->is_directory(ignored)) files.insert(item->path());
      if (files.size() > limits::kernel_files.most) {
        fail("{}: {}", folder.string(), limits::kernel_files.complaint());
      }
    }
  }
  if (error) fail("cannot read the kernels in {}: {}", folder.string(), error.message());
  return files;
}

}  // namespace

Catalog::Catalog(std::span<const fs::path> kernels,
                 std::span<const std::unique_ptr<Store>> bundles) {
  for (const fs::path& path : kernels) add_kernels(path);
  for (const auto& bundle : bundles) add_bundle(*bundle);
}

void Catalog::add_kernels(const fs::path& path) {
  if (path.empty()) fail("the path of a kernel file is empty");
  // Absolute, because the file is read again later, when the working folder may be another.
  const fs::path absolute = fs::absolute(path);
  std::error_code ignored;
  if (fs::is_directory(absolute, ignored)) {
    for (const fs::path& file : kernel_files_under(absolute)) add_file(file);
  } else if (add_file(absolute) == 0) {
    fail("{} declares no op: it needs a line such as\n  #pragma kernary {}", path.string(),
         is_python(path) ? "general twice(T[N] x) -> T[N] triton(twice(x, out, N)) grid(N)"
                         : "elementwise twice(Tensor x)");
  }
}

std::size_t Catalog::add_file(const fs::path& path) {
  const std::vector<Declaration> declarations = declarations_in(path, read_source(path));
  for (const Declaration& declaration : declarations) {
    const fs::path& first = files_.try_emplace(declaration.name, path).first->second;
    if (!fs::equivalent(first, path)) {
      fail("both {} and {} declare the op {}", first.string(), path.string(), declaration.name);
    }
  }
  return declarations.size();
}

void Catalog::add_bundle(Store& bundle) {
  for (const OpRecord& record : bundle.ops()) {
    // It may be that of a user's op which hides a built-in, so no call could be relied on.
    if (record.damaged) fail("{} has a damaged declaration; build it again", bundle.name());
    const BundledOp& first =
        bundled_.try_emplace(record.name, BundledOp{record, bundle.name()}).first->second;
    check_agreement(first.record, first.bundle, record, bundle.name());
  }
}

std::optional<OpDefinition> Catalog::find(std::string_view name) const {
  if (const auto file = files_.find(name); file != files_.end()) {
    return OpDefinition::from_file(file->second, name);
  }
  const auto bundled = bundled_.find(name);
  const bool is_bundled = bundled != bundled_.end();
  const bool is_users = is_bundled && !bundled->second.record.built_in;
  if (auto op = is_users ? std::nullopt : OpDefinition::built_in(name)) return op;
  if (name.starts_with(foreach_prefix)) {
    const std::string_view single = name.substr(foreach_prefix.size());
    const auto op = is_users && !files_.contains(single) ? std::nullopt : find(single);
    if (auto lifted = op ? op->over_lists() : std::nullopt) return lifted;
  }
  if (is_bundled) return OpDefinition::from_bundle(bundled->second.record);
  return std::nullopt;
}

OpDefinition Catalog::resolve(std::string_view name) const {
  Callees callees;
  return resolve(name, callees, 0);
}

OpDefinition Catalog::resolve(std::string_view name, Callees& callees, std::size_t depth) const {
  limits::nesting.check(depth);
  callees.emplace(name, nullptr);
  OpDefinition op = find_or_fail(name);
  op.link([&](const std::string& callee) {
    if (!callees.contains(callee)) {
      auto resolved = std::make_shared<const OpDefinition>(resolve(callee, callees, depth + 1));
      callees[callee] = std::move(resolved);
    }
    if (!callees[callee]) fail("the graph {} calls itself", callee);
    return callees[callee];
  });
  return op;
}

OpDefinition Catalog::find_or_fail(std::string_view name) const {
  if (auto op = find(name)) return std::move(*op);
  if (name.starts_with(foreach_prefix) && has(name.substr(foreach_prefix.size()))) {
    fail("there is no {}, because {} is not elementwise", name, name.substr(foreach_prefix.size()));
  }
  const std::vector<std::string> known = names();
  const std::string hint = suggestion(name, {known.begin(), known.end()});
  fail("unknown op '{}'{}", printable(name),
       hint.empty() ? "; load its kernel file (a folder is searched for .cpp, .cu, .h, .py and "
                      ".kgraph), or see "
                      "`kernary ops`"
                    : hint);
}

std::vector<std::string> Catalog::names() const {
  std::set<std::string> names;
  for (const std::string_view name : built_in_names()) names.emplace(name);
  for (const auto& [name, path] : files_) names.insert(name);
  for (const auto& [name, op] : bundled_) names.insert(name);
  return {names.begin(), names.end()};
}

void check_agreement(const OpRecord& a, std::string_view bundle_a, const OpRecord& b,
                     std::string_view bundle_b) {
  if ((a.built_in && b.built_in) || a.source == b.source) return;
  fail("{} and {} were built from different sources of the op {}; rebuild one of them", bundle_a,
       bundle_b, a.name);
}

}  // namespace kernary
