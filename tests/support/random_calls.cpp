#include "tests/support/random_calls.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "cache/dtypes.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

/// Nothing for a pair that PyTorch promotes to complex32.
std::optional<DType> recorded_promotion(const RandomCall::Operand& a,
                                        const RandomCall::Operand& b) {
  static const std::map<std::string, DType> table = [] {
    std::map<std::string, DType> rows;
    for (const Json& row : oracle_rows("promotion.jsonl")) {
      if (row.contains("dtype")) rows[row["call"]] = parse_dtype(row["dtype"].get<std::string>());
    }
    return rows;
  }();
  const auto text = [](const RandomCall::Operand& operand) -> std::string {
    const auto* tensor = std::get_if<Tensor>(&operand);
    if (tensor == nullptr) return std::array{"", "true", "2", "2.5"}.at(operand.index());
    return std::string(to_string(tensor->dtype())) + (tensor->rank() == 0 ? "[]" : "[2]");
  };
  const auto found = table.find("mul(" + text(a) + ", " + text(b) + ")");
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

class Generator {
 public:
  Generator(std::mt19937& random, Device device) : random_(random), device_(device) {}

  std::optional<RandomCall> call() {
    const std::vector<std::string> binary = {"add", "sub", "mul",   "div",  "maximum",
                                             "lt",  "eq",  "where", "clamp"};
    const std::vector<std::string> unary = {"neg",     "abs",  "exp",        "tanh",
                                            "sigmoid", "sqrt", "logical_not"};
    const bool is_binary = chance(70);
    RandomCall call{.op = pick(is_binary ? binary : unary), .sizes = sizes()};
    const DType first = pick(all_dtypes);
    call.operands.emplace_back(input(first, call.sizes));
    call.common = first;
    if (is_binary) {
      call.operands.push_back(second_operand(first, call.sizes));
      const auto common = recorded_promotion(call.operands[0], call.operands[1]);
      if (!common) return std::nullopt;
      call.common = *common;
    }
    if (!is_allowed(call)) return std::nullopt;
    if (call.op == "where") {
      call.operands.emplace(call.operands.begin(),
                            input(DType::boolean, broadcastable(call.sizes)));
    }
    if (call.op == "add" || call.op == "sub") call.alpha = pick(std::array{1, 1, 3, -2});
    set_result(call);
    if (chance(35)) choose_out(call);
    return call;
  }

 private:
  bool chance(unsigned percent) { return random_() % 100 < percent; }

  template <class Items>
  typename Items::value_type pick(const Items& items) {
    return items[random_() % items.size()];
  }

  Index sizes() {
    // Around the lengths of vectors, tiles and blocks.
    const Index lengths = {1, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33, 65, 70, 131, 270, 1030};
    Index chosen(random_() % 5);
    do {
      for (std::int64_t& size : chosen) size = chance(1) ? 0 : pick(lengths);
    } while (std::reduce(chosen.begin(), chosen.end(), std::int64_t{1}, std::multiplies()) > 12000);
    return chosen;
  }

  Index broadcastable(Index sizes) {
    if (chance(50)) return sizes;
    sizes.erase(sizes.begin(), sizes.begin() + static_cast<int>(random_() % (sizes.size() + 1)));
    for (std::int64_t& size : sizes) size = chance(30) ? 1 : size;
    return sizes;
  }

  Tensor blank(DType dtype, const Index& sizes, bool may_repeat) {
    std::vector<std::size_t> order(sizes.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (chance(45)) std::ranges::shuffle(order, random_);
    Index strides(sizes.size());
    for (std::int64_t step = 1; const std::size_t dim : order) {
      if (chance(10)) step = (2 * step) + static_cast<std::int64_t>(random_() % 2);
      strides[dim] = may_repeat && chance(5) ? 0 : chance(5) ? -step : step;
      step *= std::max<std::int64_t>(sizes[dim], 1);
    }
    const Device device = may_repeat && sizes.empty() && chance(50) ? Device::cpu() : device_;
    DispatchKeySet keys = DispatchKeySet::default_for(device.type);
    if (dtype != DType::boolean && chance(8)) keys = keys.with("Negative");
    if (is_complex(dtype) && chance(25)) keys = keys.with("Conjugate");
    // A GPU cannot load an element that is not aligned to its size.
    const std::size_t unit = device_ == Device::cpu() ? 1 : size_of(dtype);
    return make_tensor(
        TensorMeta(dtype, sizes, {.strides = strides, .device = device, .keys = keys}),
        chance(50) ? 0 : unit * (random_() % 16));
  }

  long double number(DType dtype) {
    if (dtype == DType::boolean) return random_() % 2;
    if (dtype < DType::f16) return static_cast<long double>(random_() % 255) - 127;
    if (is_float(dtype) && chance(10))
      return pick(std::array{0.0F, -0.0F, INFINITY, -INFINITY, NAN, 1.0F});
    return (static_cast<long double>(random_() % 2000) - 999.5L) / 300;
  }

  Tensor input(DType dtype, const Index& sizes) {
    Tensor tensor = blank(dtype, sizes, true);
    for (const Index& index : all_indices(sizes)) {
      const long double real = number(dtype);
      set_element(tensor, index, {real, is_complex(dtype) ? number(dtype) : 0});
    }
    return tensor;
  }

  RandomCall::Operand second_operand(DType first, const Index& sizes) {
    if (chance(3)) return true;
    if (chance(8)) return static_cast<std::int64_t>(random_() % 100);
    if (chance(8)) return static_cast<double>(number(DType::f64));
    return input(chance(50) ? first : pick(all_dtypes), broadcastable(sizes));
  }

  static bool is_allowed(const RandomCall& call) {
    const auto is_bool = [](const RandomCall::Operand& operand) {
      const auto* tensor = std::get_if<Tensor>(&operand);
      return tensor != nullptr ? tensor->dtype() == DType::boolean
                               : std::holds_alternative<bool>(operand);
    };
    if (call.op == "sub" || call.op == "neg" || call.op == "abs")
      return std::ranges::none_of(call.operands, is_bool);
    const bool orders = call.op == "maximum" || call.op == "lt" || call.op == "clamp";
    return !orders || !is_complex(call.common);
  }

  static void set_result(RandomCall& call) {
    const auto is_one_of = [&](std::initializer_list<std::string_view> ops) {
      return std::ranges::count(ops, call.op) != 0;
    };
    if (is_one_of({"div", "exp", "tanh", "sigmoid", "sqrt"}) && call.common < DType::f16) {
      call.common = DType::f32;
    }
    call.result = is_one_of({"lt", "eq", "logical_not"}) ? DType::boolean : call.common;
    if (call.op == "abs" && is_complex(call.common)) {
      call.result = call.common == DType::c64 ? DType::f32 : DType::f64;
    }
  }

  void choose_out(RandomCall& call) {
    const bool all_on_device = std::ranges::any_of(call.operands, [&](const auto& operand) {
      return operand.index() == 0 && std::get<Tensor>(operand).device() == device_;
    });
    const Tensor& first = std::get<Tensor>(call.operands[call.op == "where" ? 1 : 0]);
    if (chance(40) && first.dtype() == call.result && first.device() == device_ &&
        std::ranges::count(first.strides(), 0) == 0) {
      call.out = first;
    } else if (all_on_device) {
      const bool may_cast =
          call.op != "neg" && call.op != "abs" && call.op != "where" && call.op != "clamp";
      const DType other = pick(all_dtypes);
      call.out = blank(may_cast && kind_of(other) >= kind_of(call.result) ? other : call.result,
                       call.sizes, false);
    }
  }

  std::mt19937& random_;
  Device device_;
};

}  // namespace

std::vector<Argument> RandomCall::arguments() const {
  std::vector<Argument> list;
  list.reserve(operands.size() + 2);
  for (const Operand& operand : operands) {
    list.push_back(std::visit([](const auto& value) { return Argument(value); }, operand));
  }
  if (alpha != 1) list.push_back(arg("alpha", alpha));
  if (out) list.push_back(arg("out", *out));
  return list;
}

RandomCall random_call(std::mt19937& random, Device device) {
  while (true) {
    if (auto call = Generator(random, device).call()) return std::move(*call);
  }
}

}  // namespace kernary::test
