#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cache/guard/guard_key.h"
#include "cache/guard/match.h"
#include "cache/guard/notation.h"
#include "cache/guard/schema.h"
#include "runtime/jit/code.h"
#include "runtime/lookup/candidate.h"

namespace kernary {

/// A call, with what sources look it up by. For one thread.
class Lookup {
 public:
  /// Both must outlive it. A caller that `polls` may be told of a remote's new entry up to a second
  /// late, and is spared a request for each call.
  Lookup(const Call& call, const Schema& schema, bool polls = false)
      : call_(call), schema_(schema), signature_(signature_of(call.guard())), polls_(polls) {}

  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] std::int64_t signature() const { return signature_; }
  [[nodiscard]] bool polls() const { return polls_; }
  /// The guard under which a miss stores this call: all is fixed but its run-time numbers.
  [[nodiscard]] Guard exact_guard() const { return with_number_kinds(call_.guard(), schema_); }
  [[nodiscard]] const std::string& exact_text() const {
    if (exact_text_.empty()) exact_text_ = to_string(exact_guard());
    return exact_text_;
  }

 private:
  const Call& call_;
  const Schema& schema_;
  std::int64_t signature_;
  bool polls_;
  mutable std::string exact_text_;
};

/// An entry whose guard a call has matched.
struct Found {
  std::shared_ptr<Candidate> candidate;
  Symbols symbols;
};

/// Says whether an entry may be used, apart from its guard.
using Usable = std::function<bool(Candidate&)>;

/// How hard to look for the entry that is nearest to a call.
enum class Effort : std::uint8_t { glance, thorough };

/// Where one op's entries come from: a bundle, the writable cache or the remote. Safe to share
/// between threads.
class EntrySource {
 public:
  EntrySource() = default;
  EntrySource(const EntrySource&) = delete;
  EntrySource& operator=(const EntrySource&) = delete;
  virtual ~EntrySource() = default;

  /// Its file or URL.
  [[nodiscard]] virtual std::string name() const = 0;
  /// Null unless it is a bundle.
  [[nodiscard]] virtual Store* bundle() const { return nullptr; }

  /// Replaces `best` with an entry that matches, is `usable` and precedes it. `usable` may be
  /// called with a mutex held.
  virtual void search(const Lookup& lookup, const Usable& usable, std::optional<Found>& best) = 0;
  /// Entries among which is its nearest to the call.
  virtual Candidates near(const Call& call, Effort effort) = 0;
  /// The code of each artifact of one of its entries. Nothing if one is missing or damaged.
  virtual std::optional<std::vector<const Code*>> load(const Entry& entry, CodeLoader& loader) = 0;
  /// Puts off the eviction or expiry of an entry that has served a call.
  virtual void note_use(const Entry& /*entry*/) {}
};

/// Offers `best` the candidate, as `EntrySource::search` does. Returns whether it was taken.
inline bool offer(const std::shared_ptr<Candidate>& candidate, const Call& call,
                  const Usable& usable, std::optional<Found>& best) {
  if (best && !candidate->precedes(*best->candidate)) return false;
  auto symbols = match(candidate->guard(), call);
  if (!symbols || !usable(*candidate)) return false;
  best = Found{candidate, std::move(*symbols)};
  return true;
}

}  // namespace kernary
