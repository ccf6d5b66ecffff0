#include "compiler/schedule/tuning.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/notation.h"

namespace kernary {

Tuning::Tuning(std::string_view text, std::string name) : name_(std::move(name)) {
  for (const Line& line : lines_of(text)) {
    try {
      const std::size_t first = line.text.find('|');
      const std::size_t second = line.text.find('|', first + 1);
      if (second == std::string_view::npos) fail("expected TARGET | SCHEDULE | CALL");
      choose(Target::parse(trim(line.text.substr(0, first))),
             std::string(trim(line.text.substr(second + 1))),
             parse_schedule(line.text.substr(first + 1, second - first - 1)));
    } catch (const Error& error) {
      fail_within(fmt::format("{}:{}", name_, line.number), error);
    }
  }
}

std::string Tuning::text() const {
  std::string lines = "# Written by `kernary tune`, and read by `kernary precompile`.\n";
  for (const auto& [key, schedule] : choices_) {
    lines += fmt::format("{} | {} | {}\n", key.first, to_string(schedule), key.second);
  }
  return lines;
}

const Schedule* Tuning::find(const Target& target, const Guard& call, const Plan& plan) const {
  if (choices_.empty()) return nullptr;
  auto found = choices_.find({target.name(), to_string(call)});
  if (found == choices_.end()) found = choices_.find({target.plain().name(), to_string(call)});
  if (found == choices_.end()) return nullptr;
  if (std::ranges::count(candidate_schedules(plan, target), found->second) == 0) {
    fail("{} chooses {} for {}, which has no such schedule; run `kernary tune` again", name_,
         to_string(found->second), call.op);
  }
  used_.insert(found->first);
  return &found->second;
}

std::vector<std::string> Tuning::unused(const Target& target) const {
  std::vector<std::string> calls;
  for (const auto& [key, schedule] : choices_) {
    if (key.first == target.name() && !used_.contains(key)) calls.push_back(key.second);
  }
  return calls;
}

void Tuning::choose(const Target& target, std::string call, Schedule schedule) {
  choices_[{target.name(), std::move(call)}] = std::move(schedule);
}

void Tuning::forget(const Target& target, std::string call) {
  choices_.erase({target.name(), std::move(call)});
}

}  // namespace kernary
