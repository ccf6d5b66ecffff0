// Greedy generation from an exported GPT-2, with no compiler and no Python.

#include <kernary/kernary.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <memory>
#include <numeric>
#include <vector>

using kernary::TensorView;
using Tokens = std::vector<std::int64_t>;

/// Layers, keys and values, heads, positions, and features of a head.
constexpr std::array<std::int64_t, 5> cache_shape = {
#include "cache_shape.txt"
};

class Gpt2 {
 public:
  explicit Gpt2(const kernary::Cache& kernels) : step_(kernels.op("gpt2_step")) {}

  /// Reads the tokens that follow all the earlier ones, and returns the likeliest next one.
  std::int64_t next(const Tokens& tokens) {
    const auto [layers, two, heads, longest, features] = cache_shape;
    const std::int64_t count = std::ssize(tokens);
    if (length_ + count > longest) throw std::runtime_error("the text is too long for the model");
    Tokens positions(count);
    std::iota(positions.begin(), positions.end(), length_);
    length_ += count;

    const std::int64_t head = longest * features;
    const TensorView used(cache_.get(), {layers, two, heads, length_, features},
                          {.strides = {two * heads * head, heads * head, head, features, 1}});
    const kernary::Tensor token =
        step_(TensorView(tokens.data(), {count}), TensorView(positions.data(), {count}), used);
    return *token.data<std::int64_t>();
  }

 private:
  kernary::Op step_;
  std::unique_ptr<float[]> cache_ = std::make_unique_for_overwrite<float[]>(
      std::reduce(cache_shape.begin(), cache_shape.end(), std::int64_t{1}, std::multiplies()));
  std::int64_t length_ = 0;
};

int main(int count, char** words) try {
  const auto is_number = [](std::string_view word) {
    return !word.empty() && word.size() < 10 &&
           word.find_first_not_of("0123456789") == std::string_view::npos;
  };
  if (count < 4 || !std::all_of(words + 2, words + count, is_number)) {
    std::cerr << "usage: gpt2 BUNDLE NEW_TOKENS TOKEN_ID...\n";
    return 2;
  }
  const kernary::Cache kernels({.bundles = {words[1]}, .on_miss = kernary::OnMiss::error});
  Gpt2(kernels).next({0});  // Loads the kernels and checks the weights, before the clock starts.
  Gpt2 model(kernels);
  const int wanted = std::stoi(words[2]);
  Tokens tokens;
  for (int i = 3; i < count; ++i) tokens.push_back(std::stoll(words[i]));

  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < wanted; ++i) {
    tokens = {model.next(tokens)};
    std::cout << tokens.front() << (i + 1 < wanted ? ' ' : '\n') << std::flush;
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  std::cerr << wanted / took.count() << " tokens a second\n";
} catch (const std::exception& error) {
  std::cerr << "gpt2: " << error.what() << '\n';
  return 1;
}
