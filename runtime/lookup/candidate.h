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
#include "cache/types/target.h"
#include "compiler/frontend/op_definition.h"
#include "runtime/jit/code.h"

namespace kernary {

class Remote;

/// A stored entry, read and set against the op as it is now. Safe to share between threads.
class Candidate {
 public:
  /// Null for an entry that is damaged, or that uses a name which this release does not know.
  /// `bundle` is null for an entry of the writable cache or the remote, which give none that is
  /// damaged.
  static std::shared_ptr<Candidate> read(Entry entry, const OpDefinition& op, Store* bundle);

  Candidate(Entry entry, Guard guard, std::optional<Target> target, Store* bundle);

  [[nodiscard]] const Entry& entry() const { return entry_; }
  [[nodiscard]] const Guard& guard() const { return guard_; }
  /// Nothing for a meta call.
  [[nodiscard]] const std::optional<Target>& target() const { return target_; }
  [[nodiscard]] Store* bundle() const { return bundle_; }
  /// Set if the op has changed since the entry was built.
  [[nodiscard]] const std::optional<Difference>& stale_source() const { return stale_source_; }

  /// Null if this release cannot read it.
  const Recipe* recipe();

  /// Which wins if both match: the tighter guard, then the text, then the better target.
  [[nodiscard]] bool precedes(const Candidate& other) const;

  Remote* remote = nullptr;                 ///< Set before it is shared, if it came from there.
  std::atomic<const Code*> code = nullptr;  ///< Set once it is loaded.
  std::atomic<bool> lacks_code = false;     ///< Set if its artifact is missing or damaged.

 private:
  Entry entry_;
  Guard guard_;
  Looseness looseness_;
  std::optional<Target> target_;
  Store* bundle_;
  std::optional<Difference> stale_source_;
  std::once_flag parsed_;
  std::optional<Recipe> recipe_;
};

using Candidates = std::vector<std::shared_ptr<Candidate>>;

/// Those of the entries that can be read, in the order in which they win.
Candidates read_candidates(std::vector<Entry> entries, const OpDefinition& op, Store* bundle);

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
