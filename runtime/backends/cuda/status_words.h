#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/backends/cuda/api.h"

namespace kernary::cuda {

/// Words in pinned host memory, through which kernels report bad data with no copy and no wait.
/// Safe to share. The device's context must be current.
///
/// A word belongs to one stream and one list of errors, until that stream is known to have
/// finished. One that a CUDA graph has captured is kept for good.
class StatusWords {
 public:
  struct Errors {
    std::string op;
    std::vector<std::string> messages;
    friend auto operator<=>(const Errors&, const Errors&) = default;
  };

 private:
  struct Word {
    std::int32_t* address;
    int leases = 0;
    std::uint64_t last_use = 0;  ///< A value of `clock_`.
    bool is_captured = false;
  };

 public:
  /// A word for one launch, which must be queued while this lives.
  class Lease {
   public:
    /// `errors` is from `intern`, and the kernel's own start at `first_error`.
    Lease(StatusWords& words, Handle stream, const Errors& errors, std::int32_t first_error);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    [[nodiscard]] std::int32_t* address() const { return word_->address; }

   private:
    StatusWords& words_;
    Word* word_;
  };

  /// An equal value that lives as long as this.
  const Errors& intern(Errors errors);

  /// If a kernel on the stream has reported bad data, throws that once. No stream means any.
  void raise(std::optional<Handle> stream);
  /// Waits for the stream, frees its words, and then does as `raise`.
  void synchronize(std::optional<Handle> stream);

 private:
  /// A stream's identity, the address of the errors, and the first error.
  using Owner = std::tuple<std::int64_t, std::uintptr_t, std::int32_t>;
  using Words = std::map<Owner, Word>;

  std::pair<Words::iterator, Words::iterator> words_of(std::optional<Handle> stream);
  /// Returns the status of the wait.
  int wait_and_free(std::optional<Handle> stream);
  std::int32_t* take_unused();

  std::mutex mutex_;
  std::set<Errors> interned_;
  Words words_;
  std::vector<std::int32_t*> unused_;
  std::uint64_t clock_ = 0;
  std::atomic<bool> has_words_ = false;
};

}  // namespace kernary::cuda
