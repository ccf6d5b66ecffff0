#include "tests/support/random_calls.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "cache/types/dtypes.h"
#include "tests/support/sandbox.h"

namespace kernary::test {
namespace {

// What PyTorch's ops take and give.
enum Trait : std::uint8_t {
  no_bool = 1,
  no_integer = 2,
  no_float = 4,
  no_complex = 8,
  to_float = 16,
  gives_bool = 32,
  exact_out = 64,
};

struct OpTraits {
  std::string_view name;
  int operands;  ///< Not counting the condition of `where`.
  unsigned traits = 0;

  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
  [[nodiscard]] bool takes(DType dtype) const {
    if (dtype == DType::boolean) return !has(no_bool);
    return !has(is_complex(dtype) ? no_complex : is_float(dtype) ? no_float : no_integer);
  }
};

constexpr auto ops = std::to_array<OpTraits>({
    {"abs", 1, no_bool | exact_out},
    {"add", 2},
    {"addcdiv", 3, no_bool | no_integer},
    {"addcmul", 3, no_bool},
    {"bitwise_and", 2, no_float | no_complex},
    {"bitwise_or", 2, no_float | no_complex},
    {"bitwise_xor", 2, no_float | no_complex},
    {"ceil", 1, no_bool | no_complex | exact_out},
    {"clamp", 2, no_complex | exact_out},
    {"cos", 1, to_float},
    {"div", 2, to_float},
    {"eq", 2, gives_bool},
    {"erf", 1, to_float | no_complex},
    {"exp", 1, to_float},
    {"expm1", 1, to_float},
    {"floor", 1, no_bool | no_complex | exact_out},
    {"ge", 2, gives_bool | no_complex},
    {"gelu", 1, no_bool | no_integer | no_complex | exact_out},
    {"gt", 2, gives_bool | no_complex},
    {"isnan", 1, gives_bool | exact_out},
    {"le", 2, gives_bool | no_complex},
    {"lerp", 3, no_bool | no_integer},
    {"log", 1, to_float},
    {"log1p", 1, to_float},
    {"logical_and", 2, gives_bool},
    {"logical_not", 1, gives_bool},
    {"logical_or", 2, gives_bool},
    {"lt", 2, gives_bool | no_complex},
    {"maximum", 2, no_complex},
    {"minimum", 2, no_complex},
    {"mul", 2},
    {"ne", 2, gives_bool},
    {"neg", 1, no_bool | exact_out},
    {"pow", 2, no_bool},
    {"reciprocal", 1, to_float},
    {"relu", 1, no_bool | no_complex | exact_out},
    {"remainder", 2, no_bool | no_complex},
    {"round", 1, no_bool | no_complex | exact_out},
    {"rsqrt", 1, to_float},
    {"sigmoid", 1, to_float},
    {"sign", 1, no_complex | exact_out},
    {"silu", 1, no_bool | no_integer | exact_out},
    {"sin", 1, to_float},
    {"sqrt", 1, to_float},
    {"sub", 2, no_bool},
    {"swiglu", 2, to_float},
    {"tanh", 1, to_float},
    {"where", 2, exact_out},
});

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
    // Layouts matter most between two operands.
    const OpTraits op = pick(ops);
    if (op.operands == 1 && chance(50)) return std::nullopt;
    return call(op, pick(all_dtypes));
  }

  std::optional<RandomCall> call(const OpTraits& op, DType first) {
    RandomCall call{.op = std::string(op.name), .sizes = sizes()};
    call.operands.emplace_back(input(first, call.sizes));
    call.common = first;
    if (op.operands > 1) {
      call.operands.push_back(second_operand(first, call.sizes));
      const auto common = recorded_promotion(call.operands[0], call.operands[1]);
      if (!common) return std::nullopt;
      call.common = *common;
    }
    // Like the first, so that it leaves the promotion as it is.
    if (op.operands > 2) call.operands.emplace_back(input(first, call.sizes));
    if (!is_allowed(op, call)) return std::nullopt;
    if (call.op == "where") {
      call.operands.emplace(call.operands.begin(),
                            input(DType::boolean, broadcastable(call.sizes)));
    }
    if (call.op == "remainder" && call.common < DType::f16) replace_zeros(call.operands[1]);
    if (call.op.starts_with("add") || call.op == "sub") call.alpha = pick(std::array{1, 1, 3, -2});
    set_result(op, call);
    if (chance(35)) choose_out(op, call);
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

  static void replace_zeros(RandomCall::Operand& divisor) {
    if (const auto* tensor = std::get_if<Tensor>(&divisor)) {
      for (const Index& index : all_indices(tensor->sizes())) {
        if (element(*tensor, index) == Exact()) set_element(*tensor, index, 1);
      }
    } else if (auto* integer = std::get_if<std::int64_t>(&divisor)) {
      *integer = std::max<std::int64_t>(*integer, 1);
    }
  }

  static bool is_allowed(const OpTraits& op, const RandomCall& call) {
    const auto is_taken = [&](const RandomCall::Operand& operand) {
      const auto* tensor = std::get_if<Tensor>(&operand);
      const std::array numbers = {DType::boolean, DType::i64, DType::f64};
      return op.takes(tensor != nullptr ? tensor->dtype() : numbers.at(operand.index() - 1));
    };
    if (call.op == "sub" || call.op == "lerp") return std::ranges::all_of(call.operands, is_taken);
    return op.takes(call.common);
  }

  static void set_result(const OpTraits& op, RandomCall& call) {
    if (op.has(to_float) && call.common < DType::f16) call.common = DType::f32;
    call.result = op.has(gives_bool) ? DType::boolean : call.common;
    if (call.op == "abs" && is_complex(call.common)) {
      call.result = call.common == DType::c64 ? DType::f32 : DType::f64;
    }
  }

  void choose_out(const OpTraits& op, RandomCall& call) {
    const bool all_on_device = std::ranges::any_of(call.operands, [&](const auto& operand) {
      return operand.index() == 0 && std::get<Tensor>(operand).device() == device_;
    });
    const Tensor& first = std::get<Tensor>(call.operands[call.op == "where" ? 1 : 0]);
    if (chance(40) && first.dtype() == call.result && first.device() == device_ &&
        std::ranges::count(first.strides(), 0) == 0) {
      call.out = first;
    } else if (all_on_device) {
      const bool may_cast = !op.has(exact_out);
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
  if (alpha != 1) list.push_back(arg(op.starts_with("addc") ? "value" : "alpha", alpha));
  if (out) list.push_back(arg("out", *out));
  return list;
}

RandomCall random_call(std::mt19937& random, Device device) {
  while (true) {
    if (auto call = Generator(random, device).call()) return std::move(*call);
  }
}

std::vector<RandomCall> call_to_every_op(std::mt19937& random, Device device, DType first) {
  std::vector<RandomCall> calls;
  for (const OpTraits& op : ops) {
    if (!op.takes(first)) continue;
    std::optional<RandomCall> call;
    while (!call || all_indices(call->sizes).size() < 64)
      call = Generator(random, device).call(op, first);
    calls.push_back(std::move(*call));
  }
  return calls;
}

}  // namespace kernary::test
