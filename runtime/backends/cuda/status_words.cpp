#include "runtime/backends/cuda/status_words.h"

#include <algorithm>
#include <bit>
#include <span>

#include "runtime/backends/cuda/streams.h"
#include "runtime/backends/status.h"

namespace kernary::cuda {
namespace {

constexpr std::size_t words_per_block = 16384;

bool is_set(std::int32_t* word) { return std::atomic_ref(*word).load() != 0; }

}  // namespace

StatusWords::Lease::Lease(StatusWords& words, Handle stream, const Errors& errors,
                          std::int32_t first_error)
    : words_(words), word_(nullptr) {
  const bool is_captured = is_capturing(stream);
  const Owner owner(identity_of(stream), std::bit_cast<std::uintptr_t>(&errors), first_error);
  std::unique_lock lock(words.mutex_);
  // A stream that nobody synchronises through Kernary may be gone, so it cannot be asked whether it
  // has finished. One wait for the device frees the words of thousands.
  if (words.unused_.empty() && !words.words_.empty() && !is_captured &&
      !words.words_.contains(owner)) {
    lock.unlock();
    words.wait_and_free(std::nullopt);
    lock.lock();
  }
  auto found = words.words_.find(owner);
  if (found == words.words_.end()) {
    found = words.words_.emplace(owner, Word{words.take_unused()}).first;
  }
  word_ = &found->second;
  word_->is_captured |= is_captured;
  ++word_->leases;
  words.has_words_ = true;
}

StatusWords::Lease::~Lease() {
  const std::scoped_lock lock(words_.mutex_);
  --word_->leases;
  word_->last_use = ++words_.clock_;
}

const StatusWords::Errors& StatusWords::intern(Errors errors) {
  const std::scoped_lock lock(mutex_);
  return *interned_.insert(std::move(errors)).first;
}

std::int32_t* StatusWords::take_unused() {
  if (unused_.empty()) {
    const RelaxedCapture relaxed;
    void* pinned = nullptr;
    api().allocate_pinned(&pinned, words_per_block * sizeof(std::int32_t),
                          host_portable_and_mapped);
    for (std::int32_t& word : std::span(static_cast<std::int32_t*>(pinned), words_per_block)) {
      word = 0;
      unused_.push_back(&word);
    }
  }
  std::int32_t* word = unused_.back();
  unused_.pop_back();
  return word;
}

std::pair<StatusWords::Words::iterator, StatusWords::Words::iterator> StatusWords::words_of(
    std::optional<Handle> stream) {
  if (!stream) return {words_.begin(), words_.end()};
  const std::int64_t identity = identity_of(*stream);
  return {words_.lower_bound({identity, 0, 0}), words_.upper_bound({identity, UINTPTR_MAX, 0})};
}

void StatusWords::raise(std::optional<Handle> stream) {
  if (!has_words_) return;
  const std::scoped_lock lock(mutex_);
  for (auto [each, end] = words_of(stream); each != end; ++each) {
    if (!is_set(each->second.address)) continue;
    const auto& [identity, address, first_error] = each->first;
    const Errors& errors = *std::bit_cast<const Errors*>(address);
    raise_status(errors.op, errors.messages, first_error,
                 std::atomic_ref(*each->second.address).exchange(0));
  }
}

int StatusWords::wait_and_free(std::optional<Handle> stream) {
  std::unique_lock lock(mutex_);
  const std::uint64_t before_wait = clock_;
  lock.unlock();
  const int status =
      stream ? api().synchronize_stream.status_of(*stream) : api().synchronize_context.status_of();
  if (status != 0) return status;
  lock.lock();
  for (auto [each, end] = words_of(stream); each != end;) {
    const Word& word = each->second;
    const bool is_finished = word.leases == 0 && word.last_use <= before_wait && !word.is_captured;
    if (is_finished && !is_set(word.address)) {
      unused_.push_back(word.address);
      each = words_.erase(each);
    } else {
      ++each;
    }
  }
  has_words_ = !words_.empty();
  return 0;
}

void StatusWords::synchronize(std::optional<Handle> stream) {
  if (const int status = wait_and_free(stream); status != 0) {
    fail_with(stream ? "cuStreamSynchronize" : "cuCtxSynchronize", status);
  }
  raise(stream);
}

}  // namespace kernary::cuda
