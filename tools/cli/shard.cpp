#include "tools/cli/shard.h"

#include <charconv>

#include "cache/base/text.h"

namespace kernary::cli {

Shard::Shard(std::string_view text) {
  const auto read = [](std::string_view digits, std::size_t& number) {
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
    return error == std::errc() && end == digits.end();
  };
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos || !read(trim(text.substr(0, slash)), number_) ||
      !read(trim(text.substr(slash + 1)), count_) || number_ < 1 || number_ > count_) {
    fail("--shard takes I/N with I from 1 to N, such as 2/4, and not '{}'", text);
  }
}

void Shard::narrow(BundlePlan& plan) const {
  // Dealt out in the order of their digests, which every part sees alike.
  std::size_t position = 0;
  for (auto job = plan.jobs.begin(); job != plan.jobs.end(); ++position) {
    job = position % count_ == number_ - 1 ? std::next(job) : plan.jobs.erase(job);
  }
  std::erase_if(plan.entries, [&](const BundlePlan::PendingEntry& pending) {
    return pending.program.empty() ? number_ != 1 : !plan.jobs.contains(pending.program);
  });
}

}  // namespace kernary::cli
