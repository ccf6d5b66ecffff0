#include "runtime/backends/cuda/status_words.h"

#include <atomic>

#include "cache/base/text.h"
#include "runtime/dispatch/status.h"

namespace kernary::cuda {

std::int32_t* StatusWords::word_for(std::int64_t stream, const std::string& op,
                                    const std::vector<std::string>& errors) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = words_.find(std::tie(stream, op, errors)); known != words_.end())
    return known->second;
  if (unused_.empty())
    fail("{}: ops that can fail have run on too many streams; reuse your streams", op);
  std::int32_t* word = unused_.data();
  unused_ = unused_.subspan(1);
  words_.emplace(std::tuple(stream, op, errors), word);
  return word;
}

void StatusWords::raise(std::optional<std::int64_t> stream) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [owner, word] : words_) {
    const auto& [id, op, errors] = owner;
    if (stream.value_or(id) == id) raise_status(op, errors, std::atomic_ref(*word).exchange(0));
  }
}

}  // namespace kernary::cuda
