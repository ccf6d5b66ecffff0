#pragma once

#include <kernary/difference.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cache/recipe/recipe.h"
#include "cache/store/records.h"
#include "cache/store/store.h"
#include "cache/store/weights_file.h"
#include "cache/types/target.h"
#include "compiler/frontend/op_definition.h"
#include "runtime/dispatch/loaded_entry.h"
#include "runtime/jit/code.h"

namespace kernary {

class EntrySource;

/// A stored entry, read and set against the op as it is now. Safe to share between threads.
class Candidate {
 public:
  /// Null for an entry that is damaged, or that uses a name which this release does not know.
  /// `source` must outlive it.
  static std::shared_ptr<Candidate> read(Entry entry, const OpDefinition& op, EntrySource* source);

  /// Without a `recipe`, the entry's is parsed when it is first needed.
  Candidate(Entry entry, Guard guard, std::optional<Recipe> recipe = {});

  [[nodiscard]] const Entry& entry() const { return entry_; }
  [[nodiscard]] const Guard& guard() const { return guard_; }
  /// Nothing for an entry that launches nothing, as on the meta device.
  [[nodiscard]] const std::optional<Target>& target() const { return target_; }
  /// Null for an entry that has just been made.
  [[nodiscard]] EntrySource* source() const { return source_; }
  /// Null unless it is from a bundle.
  [[nodiscard]] Store* bundle() const;
  [[nodiscard]] const SourceSet& with_libraries() const { return with_libraries_; }
  /// Set if the op has changed since the entry was built.
  [[nodiscard]] const std::optional<Difference>& stale_source() const { return stale_source_; }

  /// Null if this release cannot read it.
  const Recipe* recipe();

  /// The one ranking of entries that match a call, whatever their sources: the tighter guard, then
  /// the guard's text, then the better target, then the higher rank, then a bundle's.
  [[nodiscard]] bool precedes(const Candidate& other) const;

  /// Null until `set_loaded`, of whose calls only the first counts. `weights` may be null.
  [[nodiscard]] const LoadedEntry* loaded() const { return is_loaded_ ? &loaded_ : nullptr; }
  void set_loaded(std::vector<const Code*> code,
                  const std::shared_ptr<const MappedWeights>& weights);

  std::atomic<bool> lacks_code = false;  ///< Set if an artifact is missing or damaged.

 private:
  Entry entry_;
  Guard guard_;
  Looseness looseness_;
  std::optional<Target> target_;
  EntrySource* source_ = nullptr;
  SourceSet with_libraries_;  ///< Of its op.
  std::optional<Difference> stale_source_;
  std::once_flag parsed_;
  std::optional<Recipe> recipe_;
  std::once_flag set_loaded_;
  std::atomic<bool> is_loaded_ = false;
  LoadedEntry loaded_;
};

using Candidates = std::vector<std::shared_ptr<Candidate>>;

/// Those of the entries that can be read, in the order in which they win.
Candidates read_candidates(std::vector<Entry> entries, const OpDefinition& op, EntrySource* source);

/// Says once for each file that part of it is being passed over.
void warn_of_damage(const Store* bundle);

/// What `read` returns, or after a warning nothing, if that part of the bundle is damaged.
template <class Read>
auto unless_damaged(const Store& bundle, Read read) -> decltype(read()) {
  try {
    return read();
  } catch (const sqlite::Failure&) {
    warn_of_damage(&bundle);
    return {};
  }
}

}  // namespace kernary
