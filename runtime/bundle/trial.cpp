#include "runtime/bundle/trial.h"

#include <kernary/current_stream.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "cache/base/fork.h"
#include "cache/base/interruption.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "cache/types/dtypes.h"
#include "compiler/plan/promotion.h"
#include "runtime/backends/cuda/transfer.h"
#include "runtime/samples/elements.h"

namespace kernary {
namespace {

/// Floats may differ by what another order of addition explains. Anything else must be equal.
bool are_close(const Tensor& a, const Tensor& b) {
  const DType part = real_part(a.dtype());
  const std::size_t size = size_of(part);
  const auto numbers_of = [&](const Tensor& tensor) {
    std::string bytes;
    for_each_element(tensor, [&](const char* at) { bytes.append(at, size_of(tensor.dtype())); });
    return bytes;
  };
  const std::string first = numbers_of(a);
  const std::string second = numbers_of(b);
  if (first == second || kind_of(part) != Kind::floating) return first == second;
  double largest = 0;
  double worst = 0;
  for (std::size_t at = 0; at < first.size(); at += size) {
    const double x = load_float(&first[at], part);
    const double y = load_float(&second[at], part);
    if (x == y || (std::isnan(x) && std::isnan(y))) {
      if (std::isfinite(x)) largest = std::max(largest, std::abs(x));
      continue;
    }
    if (!std::isfinite(x - y)) return false;
    largest = std::max(largest, std::abs(x));
    worst = std::max(worst, std::abs(x - y));
  }
  return worst <= largest * (size == 8 ? 1e-12 : size == 4 ? 1e-5 : 1e-2);
}

SampleInputs inputs_for(const ExampleCall& example) {
  return {example.written, example.resolved, 0};
}

}  // namespace

Trial::Trial(const TrialParts& parts, const Guard& guard, const Variant& variant,
             const std::vector<const ExampleCall*>& examples)
    : host_(parts.host) {
  for (const Program& program : variant.programs) parts.builder.find_cached(program);
  for (const auto& artifact : parts.builder.build_all(variant.programs, {guard.op})) {
    loaded_.artifacts.push_back(&parts.code.load(*artifact));
  }
  if (variant.weights) {
    const WeightsLoader::Shared weights = parts.weights.pack(*variant.weights);
    loaded_.weights = std::as_bytes(std::span(weights->bytes()));
    loaded_.weights_owner = weights;
  }
  for (const ExampleCall* example : examples) {
    const Symbols symbols = match(guard, Call(example->binding.guard)).value();
    runs_.push_back({example, {example->binding, variant.recipe, symbols, &loaded_, std::nullopt}});
    try {
      static_cast<void>(seconds_for(runs_.back(), inputs_for(*example), 1));
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      fail_within(
          fmt::format("the example {}, whose tensors are pseudo-random unless they are .npy files",
                      to_string(example->written)),
          error);
    }
  }
}

bool Trial::agrees_with(const Trial& other) const {
  return std::ranges::equal(runs_, other.runs_, [&](const Run& ours, const Run& theirs) {
    // Each has inputs of its own, since a call may change them.
    const SampleInputs first = inputs_for(*ours.example);
    const SampleInputs second = inputs_for(*ours.example);
    return std::ranges::equal(ours.plan.run_all(first.values(), host_),
                              theirs.plan.run_all(second.values(), host_), are_close,
                              cuda::download, cuda::download);
  });
}

double Trial::seconds_for(const Run& run, const SampleInputs& inputs, int calls) const {
  throw_if_interrupted();
  const ForkWindow window;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) static_cast<void>(run.plan.run_all(inputs.values(), host_));
  synchronize(device_of(run.example->binding.guard));
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

/// They take turns, so that a busy machine disturbs both alike, and each keeps its best.
double Trial::speed_beside(const Trial& other) const {
  constexpr int turns = 15;
  constexpr double turn_seconds = 0.002;
  double speed = 1;
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    const SampleInputs inputs = inputs_for(*runs_[i].example);
    double ours = seconds_for(runs_[i], inputs, 1);
    double theirs = seconds_for(other.runs_[i], inputs, 1);
    for (int turn = 0; turn < turns; ++turn) {
      const int calls = 1 + static_cast<int>(turn_seconds / std::max(ours, theirs));
      ours = std::min(ours, seconds_for(runs_[i], inputs, calls));
      theirs = std::min(theirs, seconds_for(other.runs_[i], inputs, calls));
    }
    speed *= std::pow(theirs / ours, 1.0 / static_cast<double>(runs_.size()));
  }
  return speed;
}

}  // namespace kernary
