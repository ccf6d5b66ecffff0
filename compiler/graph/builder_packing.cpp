// The part of GraphBuilder that puts ops on packed weights in place of plain ones.

#include <algorithm>

#include "compiler/graph/builder.h"
#include "compiler/graph/views.h"

namespace kernary {
namespace {

/// No size of the images has a say, so that every guard gives the same bits and shares one file of
/// weights. `filters` is [features, height, width, channels].
bool suits_winograd(const Guard& conv2d, const GraphTensor& filters) {
  constexpr std::int64_t least_channels = 32;  // With fewer, the transforms cost what they save.
  const auto is_one = [](const Value& value) {
    return value == Value(Number::of(std::int64_t{1}));
  };
  const auto are_ones = [&](const char* name) {
    return std::ranges::all_of(std::get<List>(conv2d[name]), is_one);
  };
  return filters.dtype == DType::f32 && filters.sizes[1] == 3 && filters.sizes[2] == 3 &&
         std::min(filters.sizes[0].factor(), filters.sizes[3].factor()) >= least_channels &&
         are_ones("stride") && are_ones("dilation");
}

}  // namespace

GraphTensor GraphBuilder::packed(const GraphTensor& features_first, bool is_winograd) {
  WeightUse use = graph_.weights[graph_.buffers[features_first.buffer].index];
  use.panels = {{}, {}, features_first.offset.number(), is_winograd};
  for (std::size_t dim = 0; dim < features_first.sizes.size(); ++dim) {
    use.panels->sizes.push_back(features_first.sizes[dim].factor());
    use.panels->strides.push_back(features_first.strides[dim].factor());
  }
  return weight(std::move(use));
}

/// A product with constant weights runs on a copy of them that is laid out ahead of time.
std::optional<GraphValue> GraphBuilder::call_with_packed_weights(const BoundCall& call) {
  const auto given = [&](const std::string& name) {
    const auto found = call.values.find(name);
    return found != call.values.end() ? found->second : GraphValue(Value());
  };
  const std::string& op = call.guard.op;
  const bool is_matmul = op == "matmul";
  if (!is_matmul && op != "linear" && op != "conv2d") return std::nullopt;
  GraphValue input = given(is_matmul ? "self" : "input");
  const GraphValue right = given(is_matmul ? "other" : "weight");
  const auto& weights = std::get<GraphTensor>(right);
  const std::vector<std::size_t> features_first = is_matmul        ? Order{1, 0}
                                                  : op == "linear" ? Order{0, 1}
                                                                   : Order{0, 2, 3, 1};
  if (on_device_.device_type != DeviceType::cpu || kind_of(weights.dtype) != Kind::floating ||
      graph_.buffers[weights.buffer].kind != Buffer::Kind::weights || has_symbols(weights) ||
      !weights.offset.is_number() || product_of(weights.sizes) == 0 ||
      weights.sizes.size() != features_first.size()) {
    return std::nullopt;
  }
  const GraphTensor view = permuted(weights, features_first);
  const auto* bias = call.guard["bias"].as<TensorPattern>();
  if (bias != nullptr && bias->sizes != std::vector{view.sizes[0]}) return std::nullopt;
  std::vector<GraphArgument> named = {{"bias", given("bias")},
                                      {"features", Value(Number::of(view.sizes[0].factor()))},
                                      {std::string(out_name), given(std::string(out_name))}};
  std::string packed_op = "packed_linear";
  bool is_winograd = false;
  if (op == "conv2d") {
    const auto& images = std::get<GraphTensor>(input);
    if (call.guard["groups"] != Value(Number::of(std::int64_t{1})) ||
        !call.guard["padding"].is<List>() || images.sizes.size() != 4) {
      return std::nullopt;
    }
    is_winograd = suits_winograd(call.guard, view);
    packed_op = is_winograd ? "winograd_conv2d" : "packed_conv2d";
    named.push_back({"padding", call.guard["padding"]});
    if (!is_winograd) {
      for (const char* name : {"stride", "dilation"}) named.push_back({name, call.guard[name]});
    } else if (images.strides[1] != Product(1)) {
      input = copy_in_order(images, channels_last_order());
    }
  }
  named.insert(named.begin(), {{"", input}, {"", packed(view, is_winograd)}});
  return call_built_in(packed_op, std::move(named));
}

}  // namespace kernary
