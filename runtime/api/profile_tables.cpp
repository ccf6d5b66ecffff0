#include <fmt/format.h>
#include <kernary/profiler.h>

#include <algorithm>
#include <map>
#include <utility>

namespace kernary {
namespace {

double microseconds(std::chrono::nanoseconds time, std::uint64_t calls = 1) {
  return std::chrono::duration<double, std::micro>(time).count() / static_cast<double>(calls);
}

double percent(std::chrono::nanoseconds part, std::chrono::nanoseconds whole) {
  return whole.count() > 0 ? 100 * microseconds(part) / microseconds(whole) : 0;
}

/// The start of a key is enough for `kernary show`.
std::string kernel_of(const LaunchProfile& launch) {
  return fmt::format("{:.12} {}", launch.artifact, launch.function);
}

std::string table_by_launch(const OpProfile& op) {
  std::string text = fmt::format("\n{}, by launch:\n{:>6} {:>11} {:>11} {:>6} {:>10} {:8} kernel\n",
                                 op.op, "step", "mean us", "fastest us", "share", "units", "");
  for (const LaunchProfile& launch : op.launches) {
    text += fmt::format("{:6} {:11.2f} {:11.2f} {:5.1f}% {:10} {:8} {}\n", launch.step,
                        microseconds(launch.total, launch.calls), microseconds(launch.fastest),
                        percent(launch.total, op.total), launch.units,
                        launch.is_parallel ? "parallel" : "serial", kernel_of(launch));
  }
  return text;
}

/// Empty if no kernel is launched twice.
std::string table_by_kernel(const OpProfile& op) {
  struct Kernel {
    std::string name;
    std::size_t launches = 0;
    std::chrono::nanoseconds total{};
  };
  std::vector<Kernel> kernels;
  std::map<std::string, std::size_t> places;
  for (const LaunchProfile& launch : op.launches) {
    const auto [place, is_new] = places.try_emplace(kernel_of(launch), kernels.size());
    if (is_new) kernels.push_back({place->first});
    ++kernels[place->second].launches;
    kernels[place->second].total += launch.total;
  }
  if (kernels.size() == op.launches.size()) return "";
  std::ranges::stable_sort(kernels, std::greater(), &Kernel::total);
  std::string text = fmt::format("\n{}, by kernel:\n{:>8} {:>11} {:>6}  kernel\n", op.op,
                                 "launches", "us per call", "share");
  for (const auto& [name, launches, total] : kernels) {
    text += fmt::format("{:8} {:11.2f} {:5.1f}%  {}\n", launches, microseconds(total, op.calls),
                        percent(total, op.total), name);
  }
  return text;
}

}  // namespace

std::string to_string(const std::vector<OpProfile>& ops) {
  std::string text = fmt::format("{:>10} {:>11} {:>11}  op\n", "calls", "total ms", "mean us");
  for (const OpProfile& op : ops) {
    text += fmt::format("{:10} {:11.3f} {:11.2f}  {}\n", op.calls, microseconds(op.total) / 1000,
                        microseconds(op.total, op.calls), op.op);
  }
  for (const OpProfile& op : ops) {
    const bool has_several =
        !op.launches.empty() && op.launches.front().step != op.launches.back().step;
    if (has_several) text += table_by_launch(op) + table_by_kernel(op);
  }
  return text;
}

}  // namespace kernary
