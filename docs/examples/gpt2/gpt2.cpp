// Greedy generation from GPT-2, with no compiler and no Python.

#include <kernary/kernary.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <numeric>

#include "safetensors.h"

using kernary::arg;
using kernary::Tensor;
using kernary::TensorView;
using Tokens = std::vector<std::int64_t>;

class Gpt2 {
 public:
  Gpt2(const std::filesystem::path& folder, const kernary::Cache& cache)
      : cache_(cache), file_(folder / "model.safetensors") {
    const auto config = nlohmann::json::parse(std::ifstream(folder / "config.json"));
    heads_ = config.at("n_head");
    width_ = config.at("n_embd");
    const Tensor nothing(TensorView(static_cast<float*>(nullptr), {heads_, 0, width_ / heads_}),
                         nullptr);
    for (int i = 0; i < config.at("n_layer"); ++i) {
      const std::string block = "h." + std::to_string(i) + ".";
      blocks_.push_back({norm(block + "ln_1"), dense(block + "attn.c_attn"),
                         dense(block + "attn.c_proj"), norm(block + "ln_2"),
                         dense(block + "mlp.c_fc"), dense(block + "mlp.c_proj"), nothing, nothing});
    }
  }

  /// Reads the tokens that follow all the earlier ones, and returns the likeliest next one.
  std::int64_t next(const Tokens& tokens) {
    const auto count = std::ssize(tokens);
    Tokens positions(count);
    std::iota(positions.begin(), positions.end(), blocks_.front().keys.sizes()[1]);
    if (positions.back() >= places_.sizes()[0])
      throw std::runtime_error("the text is too long for the model");
    Tensor x = add_(embedding_(TensorView(tokens.data(), {count}), words_),
                    embedding_(TensorView(positions.data(), {count}), places_));
    for (Block& block : blocks_) {
      const Tensor attended = attend(block, normalise(x, block.first_norm), positions);
      x = add_(x, apply(attended, block.mix));
      const Tensor wide = apply(normalise(x, block.second_norm), block.widen);
      x = add_(x, apply(gelu_(wide, arg("approximate", "tanh")), block.narrow));
    }
    const TensorView last(x.data<float>() + ((count - 1) * width_), {1, width_});
    return *argmax_(linear_(normalise(last, last_norm_), words_)).data<std::int64_t>();
  }

 private:
  struct Layer {
    Tensor weight;
    TensorView bias;
  };
  struct Block {
    Layer first_norm, project, mix, second_norm, widen, narrow;
    Tensor keys, values;  // [heads, tokens so far, head size]
  };

  [[nodiscard]] TensorView weight(const std::string& name) const {
    return file_[file_.has(name) ? name : "transformer." + name];
  }
  [[nodiscard]] Layer norm(const std::string& name) const {
    return {Tensor(weight(name + ".weight"), nullptr), weight(name + ".bias")};
  }
  /// GPT-2 stores these matrices the other way round from what `linear` takes. A turned view would
  /// do, but a copy in which each output's weights are neighbours is read faster.
  [[nodiscard]] Layer dense(const std::string& name) const {
    const TensorView stored = weight(name + ".weight");
    const std::int64_t inputs = stored.sizes()[0];
    const std::int64_t outputs = stored.sizes()[1];
    const TensorView layout(stored.data<const float>(), {outputs, inputs});
    const TensorView turned(stored.data<const float>(), {outputs, inputs},
                            {.strides = {1, outputs}});
    return {cache_.op("copy")(layout, turned), weight(name + ".bias")};
  }

  [[nodiscard]] Tensor normalise(const TensorView& x, const Layer& layer) const {
    return layer_norm_(x, std::array{width_}, layer.weight, layer.bias);
  }
  [[nodiscard]] Tensor apply(const TensorView& x, const Layer& layer) const {
    return linear_(x, layer.weight, layer.bias);
  }

  /// Overwrites `x`, and returns it.
  Tensor attend(Block& block, Tensor x, const Tokens& positions) const {
    const auto count = std::ssize(positions);
    const std::int64_t size = width_ / heads_;
    const auto by_head = [&](const Tensor& all, std::int64_t part) {
      return TensorView(all.data<float>() + (part * width_), {heads_, count, size},
                        {.strides = {size, all.sizes()[1], 1}});
    };
    const Tensor projected = apply(x, block.project);
    block.keys = cat_(std::array<TensorView, 2>{block.keys, by_head(projected, 1)}, 1);
    block.values = cat_(std::array<TensorView, 2>{block.values, by_head(projected, 2)}, 1);

    const std::int64_t seen = block.keys.sizes()[1];
    const TensorView keys(block.keys.data<float>(), {heads_, size, seen},
                          {.strides = {seen * size, 1, size}});
    const Tensor weights =
        causal_softmax_(matmul_(by_head(projected, 0), keys),
                        TensorView(positions.data(), {count, 1}), 1 / std::sqrt(size));
    matmul_(weights, block.values, kernary::out(by_head(x, 0)));
    return x;
  }

  kernary::Cache cache_;
  kernary::Op add_ = cache_.op("add"), argmax_ = cache_.op("argmax"), cat_ = cache_.op("cat"),
              causal_softmax_ = cache_.op("causal_softmax"), embedding_ = cache_.op("embedding"),
              gelu_ = cache_.op("gelu"), layer_norm_ = cache_.op("layer_norm"),
              linear_ = cache_.op("linear"), matmul_ = cache_.op("matmul");
  Safetensors file_;
  TensorView words_ = weight("wte.weight");
  TensorView places_ = weight("wpe.weight");
  Layer last_norm_ = norm("ln_f");
  std::int64_t heads_ = 0;
  std::int64_t width_ = 0;
  std::vector<Block> blocks_;
};

int main(int count, char** words) try {
  const auto is_number = [](std::string_view word) {
    return !word.empty() && word.size() < 10 &&
           word.find_first_not_of("0123456789") == std::string_view::npos;
  };
  if (count < 5 || !std::all_of(words + 3, words + count, is_number)) {
    std::cerr << "usage: gpt2 BUNDLE MODEL_FOLDER NEW_TOKENS TOKEN_ID...\n";
    return 2;
  }
  Gpt2 model(words[2], kernary::Cache({.bundles = {words[1]}, .on_miss = kernary::OnMiss::error}));
  const int wanted = std::stoi(words[3]);
  Tokens tokens;
  for (int i = 4; i < count; ++i) tokens.push_back(std::stoll(words[i]));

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
