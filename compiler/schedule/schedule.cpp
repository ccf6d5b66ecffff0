#include "compiler/schedule/schedule.h"

#include <algorithm>
#include <array>

#include "cache/base/scanner.h"
#include "cache/base/text.h"
#include "compiler/schedule/choice.h"

namespace kernary {
namespace {

template <class Meaning>
struct ScheduleWord {
  std::string_view name;
  Meaning meaning;
};

constexpr auto loop_words = std::to_array<ScheduleWord<Schedule::Loop>>({
    {"rows", Schedule::Loop::rows},
    {"short_rows", Schedule::Loop::short_rows},
    {"tiles", Schedule::Loop::tiles},
    {"row_by_row", Schedule::Loop::row_by_row},
    {"across_rows", Schedule::Loop::across_rows},
    {"interleaved_rows", Schedule::Loop::interleaved_rows},
    {"narrow_rows", Schedule::Loop::narrow_rows},
    {"items", Schedule::Loop::items},
    {"steps", Schedule::Loop::steps},
});

constexpr auto number_words = std::to_array<ScheduleWord<std::int64_t Schedule::*>>({
    {"width", &Schedule::width},
    {"height", &Schedule::height},
    {"lanes", &Schedule::lanes},
    {"unroll", &Schedule::unroll},
    {"shortest", &Schedule::shortest},
    {"longest", &Schedule::longest},
});

constexpr std::string_view non_temporal_word = "non_temporal";

template <class Words>
auto read_one_of(Scanner& in, const Words& words, std::string_view what) {
  for (const auto& word : words) {
    if (in.accept(word.name)) return word.meaning;
  }
  in.expected(what);
}

}  // namespace

std::vector<Schedule> schedules(const Plan& plan, const Target& target) {
  if (plan.declaration->form == Declaration::Form::general) {
    Schedule schedule{Schedule::Loop::steps};
    for (const auto& [name, values] : plan.declaration->tunables)
      schedule.constants[name] = values.front();
    return {schedule};
  }
  if (target.device_type() == DeviceType::cuda) return {cuda_schedule(plan)};
  return cpu_schedules(plan);
}

std::string to_string(const Schedule& schedule) {
  std::vector<std::string> settings;
  for (const auto& [name, member] : number_words) {
    if (schedule.*member != 0) settings.push_back(fmt::format("{}={}", name, schedule.*member));
  }
  if (schedule.non_temporal) settings.emplace_back(non_temporal_word);
  for (const auto& [name, value] : schedule.constants)
    settings.push_back(fmt::format("{}={}", name, value));
  const std::string_view loop =
      std::ranges::find(loop_words, schedule.loop, &ScheduleWord<Schedule::Loop>::meaning)->name;
  return settings.empty() ? std::string(loop)
                          : fmt::format("{}({})", loop, fmt::join(settings, ", "));
}

Schedule parse_schedule(std::string_view text) {
  Scanner in(text);
  Schedule schedule{read_one_of(in, loop_words, "the name of a loop")};
  if (in.accept("(")) {
    in.items_until(")", [&] {
      if (schedule.loop == Schedule::Loop::steps) {
        const std::string name(in.word("the name of a constant"));
        in.expect("=");
        schedule.constants[name] = in.integer();
        return;
      }
      if (in.accept(non_temporal_word)) {
        schedule.non_temporal = true;
        return;
      }
      std::int64_t& number = schedule.*read_one_of(in, number_words, "a schedule's setting");
      in.expect("=");
      number = in.integer();
      if (number <= 0) in.error("a schedule's numbers must be positive");
    });
  }
  if (!in.at_end()) in.expected("the end of the schedule");
  return schedule;
}

}  // namespace kernary
