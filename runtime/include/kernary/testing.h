#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <kernary/checks.h>
#include <kernary/kernary.h>

#include <algorithm>
#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

/// GoogleTest matchers for calls in the notation. Text that is not valid throws, so that a mistyped
/// call cannot pass under `Not`.
namespace kernary::testing {
namespace detail {

class GuardMatcher {
 public:
  using is_gtest_matcher = void;  // NOLINT(readability-identifier-naming)

  GuardMatcher(std::string guard, std::optional<Field> field, MatchOptions options)
      : guard_(std::move(guard)), field_(field), options_(std::move(options)) {}

  bool MatchAndExplain(std::string_view call, std::ostream* why) const {
    const std::vector<Difference> found = differences(guard_, call, options_);
    if (why != nullptr) {
      *why << (found.empty() ? "which matches" : "which differs:");
      for (const Difference& difference : found) *why << "\n  " << to_string(difference);
    }
    return field_ ? std::ranges::count(found, *field_, &Difference::field) != 0 : found.empty();
  }
  void DescribeTo(std::ostream* text) const { describe(*text, "misses", "matches"); }
  void DescribeNegationTo(std::ostream* text) const {
    describe(*text, "does not miss", "does not match");
  }

 private:
  void describe(std::ostream& text, const char* misses, const char* matches) const {
    text << (field_ ? misses : matches) << " the guard " << guard_;
    if (field_) text << " on " << *field_;
  }

  std::string guard_;
  std::optional<Field> field_;
  MatchOptions options_;
};

class CoverageMatcher {
 public:
  using is_gtest_matcher = void;  // NOLINT(readability-identifier-naming)

  CoverageMatcher(std::filesystem::path bundle, std::vector<std::filesystem::path> kernels)
      : bundle_(std::move(bundle)), kernels_(std::move(kernels)) {}

  template <class Calls>
  bool MatchAndExplain(const Calls& calls, std::ostream* why) const {
    std::vector<std::string> texts;
    if constexpr (std::is_convertible_v<const Calls&, std::string_view>) {
      texts.emplace_back(calls);
    } else {
      for (const auto& each : calls) texts.emplace_back(each);
    }
    const std::vector<std::string> gaps = uncovered(bundle_, texts, kernels_);
    for (const std::string& gap : gaps) {
      if (why != nullptr) *why << "\n" << gap;
    }
    return gaps.empty();
  }
  void DescribeTo(std::ostream* text) const { *text << "is covered by " << bundle_; }
  void DescribeNegationTo(std::ostream* text) const { *text << "is not covered by " << bundle_; }

 private:
  std::filesystem::path bundle_;
  std::vector<std::filesystem::path> kernels_;
};

}  // namespace detail

inline auto MatchesGuard(std::string guard, MatchOptions options = {}) {
  return detail::GuardMatcher(std::move(guard), std::nullopt, std::move(options));
}

/// The call differs from the guard in this field, and perhaps in others.
inline auto MissesOn(std::string guard, Field field, MatchOptions options = {}) {
  return detail::GuardMatcher(std::move(guard), field, std::move(options));
}

/// Takes one call, or a container of them. Every target in the bundle must serve each.
inline auto IsCoveredBy(std::filesystem::path bundle,
                        std::vector<std::filesystem::path> kernels = {}) {
  return detail::CoverageMatcher(std::move(bundle), std::move(kernels));
}

/// Fails the test if any cache in the process starts a compile while this lives.
class ExpectNoCompiles {
 public:
  /// A failure is reported at the line that made this object.
  explicit ExpectNoCompiles(const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : file_(file), line_(line) {}
  ExpectNoCompiles(const ExpectNoCompiles&) = delete;
  ExpectNoCompiles& operator=(const ExpectNoCompiles&) = delete;
  ~ExpectNoCompiles() {
    if (counter_.count() == 0) return;
    ADD_FAILURE_AT(file_, line_) << "Expected no compiles, and there were " << counter_.count()
                                 << ". The last was for " << counter_.last();
  }

 private:
  const char* file_;
  int line_;
  CompileCounter counter_;
};

}  // namespace kernary::testing
