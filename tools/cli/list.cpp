#include <map>

#include "cache/base/hash.h"
#include "cache/base/text.h"
#include "compiler/frontend/catalog.h"
#include "runtime/lookup/candidate.h"
#include "tools/cli/commands.h"
#include "tools/cli/output.h"
#include "tools/cli/stores.h"

namespace kernary::cli {
namespace {

Stores bundles_or_cache(const Common& common) {
  Stores stores = open_bundles(common);
  if (stores.empty()) add_writable_cache(common, stores);
  return stores;
}

std::map<std::string, std::size_t> image_sizes(Store& store) {
  std::map<std::string, std::size_t> sizes;
  for (const std::string& key : store.artifact_keys()) {
    if (const auto artifact = store.artifact(key)) sizes[key] = artifact->image.size();
  }
  return sizes;
}

}  // namespace

Exit list_entries(const Common& common) {
  for (const auto& store : bundles_or_cache(common)) {
    std::map<std::string, std::size_t> bytes = image_sizes(*store);
    store->for_each_entry([&](const Entry& entry) {
      if (entry.damaged) return warn_of_damage(store.get());
      const std::vector<std::string> keys = entry.artifacts();
      const std::string first = keys.empty() ? "" : keys.front();
      std::size_t total = 0;
      for (const std::string& key : keys) total += bytes[key];
      if (common.json) {
        return say_json({{"guard", entry.guard},
                         {"target", entry.target},
                         {"rank", entry.rank},
                         {"artifact", first},
                         {"artifacts", keys},
                         {"bytes", total}});
      }
      const std::string code = keys.size() > 1 ? counted(keys.size(), "artifact", "artifacts")
                                               : std::string(abbreviated(first));
      say(fmt::format("{:<12}  {:<10}  {:>7} B  {}{}", code, entry.target, total, entry.guard,
                      entry.rank == 0 ? "" : fmt::format("  # rank {}", entry.rank)));
    });
  }
  return Exit::yes;
}

Exit print_stats(const Common& common) {
  std::vector<std::string> files;
  std::size_t entries = 0;
  std::size_t artifacts = 0;
  std::size_t code_bytes = 0;
  std::size_t file_bytes = 0;
  std::int64_t weights_bytes = 0;
  std::map<std::string, std::size_t> ops;
  std::map<std::string, std::size_t> targets;
  for (const auto& store : bundles_or_cache(common)) {
    files.push_back(store->name());
    file_bytes += std::filesystem::file_size(store->name());
    for (const WeightsRecord& record : store->all_weights()) {
      if (!record.damaged) weights_bytes += record.bytes;
    }
    for (const auto& [key, bytes] : image_sizes(*store)) {
      ++artifacts;
      code_bytes += bytes;
    }
    store->for_each_entry([&](const Entry& entry) {
      if (entry.damaged) return warn_of_damage(store.get());
      ++entries;
      ++ops[entry.op];
      ++targets[entry.target];
    });
  }
  if (common.json) {
    say_json({{"files", files},
              {"entries", entries},
              {"artifacts", artifacts},
              {"code_bytes", code_bytes},
              {"weights_bytes", weights_bytes},
              {"bytes", file_bytes},
              {"ops", ops},
              {"targets", targets}});
  } else if (files.empty()) {
    say("The writable cache is empty.");
  } else {
    const auto tally = [](const auto& item) {
      return fmt::format("{} ({})", item.first, item.second);
    };
    say(fmt::format(
        "{}\n  entries    {}\n  artifacts  {}, with {} bytes of code\n  file size  {} bytes\n"
        "  targets    {}\n  ops        {}",
        fmt::join(files, ", "), entries, artifacts, code_bytes, file_bytes,
        join(targets, ", ", tally), join(ops, ", ", tally)));
    if (weights_bytes != 0) say(fmt::format("  weights    {} bytes", weights_bytes));
  }
  return Exit::yes;
}

Exit list_ops(const Common& common) {
  const Catalog catalog(common.cache.kernels, open_bundles(common));
  for (const std::string& name : catalog.names()) {
    const OpDefinition op = catalog.resolve(name);
    std::string origin = op.sources() ? op.sources()->files().front().real_path.string() : "bundle";
    if (op.is_built_in()) origin = "built-in";
    std::vector<std::string> declarations;
    for (const Declaration& overload : op.overloads()) {
      // A general op's launches say nothing to its caller.
      const bool is_cut = !common.json && overload.form == Declaration::Form::general;
      declarations.push_back(
          overload.text.substr(0, is_cut ? overload.clauses_at : std::string::npos));
    }
    if (common.json) {
      say_json({{"name", name}, {"origin", origin}, {"declarations", declarations}});
    } else {
      say(fmt::format("{} ({})\n  {}", name, origin, fmt::join(declarations, "\n  ")));
    }
  }
  if (!common.json) say("Each elementwise op NAME also serves lists of tensors, as foreach_NAME.");
  return Exit::yes;
}

}  // namespace kernary::cli
