#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cache/guard/match.h"
#include "cache/guard/schema.h"
#include "runtime/dispatch/launch_plan.h"
#include "runtime/jit/builder.h"
#include "runtime/jit/code.h"
#include "runtime/jit/weights.h"
#include "runtime/samples/inputs.h"

namespace kernary {

/// A call that stands for the calls of a guard while schedules are timed.
struct ExampleCall {
  Guard written;
  Guard resolved;  ///< With its files' metadata filled in.
  Binding binding;
};

/// What it takes to run a variant that is in no cache.
struct TrialParts {
  Builder& builder;
  CodeLoader& code;
  WeightsLoader& weights;
  const Host& host;
};

/// One variant of a guard, built and ready to run on the guard's examples.
class Trial {
 public:
  /// The examples must match the guard, and outlive it.
  Trial(const TrialParts& parts, const Guard& guard, const Variant& variant,
        const std::vector<const ExampleCall*>& examples);

  /// Whether both give the same results, but for rounding.
  [[nodiscard]] bool agrees_with(const Trial& other) const;
  /// How many times as fast as the other it is: the geometric mean over the examples.
  [[nodiscard]] double speed_beside(const Trial& other) const;

 private:
  struct Run {
    const ExampleCall* example;
    LaunchPlan plan;
  };

  [[nodiscard]] double seconds_for(const Run& run, const SampleInputs& inputs, int calls) const;

  const Host& host_;
  LoadedEntry loaded_;
  std::vector<Run> runs_;
};

}  // namespace kernary
