#include "compiler/plan.h"

#include <algorithm>

#include "cache/key_rules.h"
#include "cache/notation.h"
#include "cache/overlap.h"
#include "cache/text.h"
#include "compiler/layout.h"
#include "compiler/loop_nest.h"
#include "compiler/promotion.h"

namespace kernary {
namespace {

using Source = Recipe::Operand::Source;

bool listed(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name) != 0;
}

/// With symbols, only a stride of 0 is found here. Each call is checked in full before it runs.
bool always_overlaps_itself(const TensorPattern& tensor) {
  if (!has_symbols(tensor)) return overlaps_itself(meta_of(tensor));
  for (std::size_t dim = 0; dim < tensor.sizes.size(); ++dim) {
    if (tensor.strides[dim] == 0 && tensor.sizes[dim] != 1) return true;
  }
  return false;
}

class Planner {
 public:
  Planner(const Declaration& declaration, const Guard& guard)
      : declaration_(declaration),
        guard_(guard),
        parameters_(declaration.schema.begin(), declaration.schema.end() - 1),
        out_(guard[out_name].as<TensorPattern>()) {}

  Plan run() && {
    if (guard_[out_name].is<Number>()) fail("out must be a tensor, not a number");
    check_tensors();
    plan_.computed = computed_dtype();
    broadcast();
    for (const Parameter& parameter : parameters_) add_input(parameter);
    if (out_ != nullptr) {
      write_to_out();
    } else {
      write_to_new_tensor();
    }
    simplify_loops(plan_);
    return std::move(plan_);
  }

 private:
  void check_tensors() {
    plan_.device = device_type_of(guard_);
    const TensorPattern* first = nullptr;
    std::string_view first_name;
    for_each_tensor(guard_, [&](const std::string& name, const TensorPattern& tensor) {
      if (tensor.keys) {
        if (const auto why = why_unreadable(*tensor.keys, tensor.device_type)) {
          fail("{}: {}", name, *why);
        }
      }
      if (tensor.device_type == DeviceType::cpu && tensor.sizes.empty() && &tensor != out_) return;
      if (first == nullptr) {
        first = &tensor;
        first_name = name;
      } else if (device_text(tensor) != device_text(*first)) {
        fail("{} is on {} but {} is on {}; only a 0-dim CPU input may be on another device",
             first_name, device_text(*first), name, device_text(tensor));
      }
    });
  }

  [[nodiscard]] DType computed_dtype() const {
    Promotion promotion;
    for (const Parameter& parameter : parameters_) {
      if (parameter.type == ParameterType::tensor &&
          !listed(declaration_.unpromoted, parameter.name)) {
        promotion.add(guard_[parameter.name]);
      }
    }
    DType dtype = promotion.result().value_or(DType::f32);
    if (declaration_.to_float && kind_of(dtype) < Kind::floating) dtype = DType::f32;
    if (!declaration_.dtypes.has(dtype)) {
      fail("the dtype {} is not supported; it takes {}", to_string(dtype),
           to_string(declaration_.dtypes));
    }
    return dtype;
  }

  [[nodiscard]] DType result_dtype() const {
    const auto& result = declaration_.result;
    if (const auto* fixed = std::get_if<DType>(&result)) return *fixed;
    if (const auto* parameter = std::get_if<Declaration::FromParameter>(&result)) {
      if (const auto* named = guard_[parameter->name].as<DType>()) return *named;
    }
    return std::holds_alternative<Declaration::RealPart>(result) ? real_part(plan_.computed)
                                                                 : plan_.computed;
  }

  void broadcast() {
    std::vector<Product>& sizes = plan_.sizes;
    for (const Parameter& parameter : parameters_) {
      const auto* tensor = guard_[parameter.name].as<TensorPattern>();
      if (tensor == nullptr) continue;
      const std::vector<Product> before = sizes;
      const std::size_t rank = tensor->sizes.size();
      if (rank > sizes.size()) sizes.insert(sizes.begin(), rank - sizes.size(), 1);
      for (std::size_t dim = 0; dim < rank; ++dim) {
        const Product& own = tensor->sizes[dim];
        Product& shared = sizes[sizes.size() - rank + dim];
        if (shared == 1) shared = own;
        if (own == 1 || own == shared) continue;
        fail(
            "{} has the sizes {}, which do not broadcast with {}: its sizes[{}] is {}, not {} or "
            "1{}",
            parameter.name, to_string(tensor->sizes), to_string(before), dim, to_string(own),
            to_string(shared),
            own.is_number() && shared.is_number() ? "" : "; give equal sizes one named symbol");
      }
    }
  }

  void add_input(const Parameter& parameter) {
    using enum ParameterType;
    if (parameter.type == none || parameter.type == dtype || parameter.type == device) return;
    const Value& value = guard_[parameter.name];
    Plan::Input input{Plan::Constant{parameter.type, value}, parameter.optional};
    if (const auto* pattern = value.as<TensorPattern>()) {
      const DType used = used_dtype(parameter, pattern->dtype, pattern->sizes.empty());
      input.value = tensor_operand({Source::tensor, parameter.name}, *pattern, used);
      const Layout layout{pattern->sizes, pattern->strides};
      const bool is_copied = used != pattern->dtype && plan_.device == DeviceType::cpu;
      layouts_.push_back(is_copied ? converted(layout) : layout);
    } else if (parameter.takes_run_time_number()) {
      const auto* number = value.as<Number>();
      if (number != nullptr) {
        input.value = number_operand(parameter, *number);
        if (parameter.type == tensor) layouts_.emplace_back();
      } else {
        input.value = Plan::Absent{plan_.computed};
      }
    }
    plan_.inputs.push_back(std::move(input));
  }

  [[nodiscard]] DType used_dtype(const Parameter& parameter, DType own, bool single) const {
    if (listed(declaration_.unpromoted, parameter.name)) return own;
    const bool precise = parameter.type == ParameterType::scalar ||
                         (single && listed(declaration_.precise, parameter.name));
    return precise ? widened(plan_.computed) : plan_.computed;
  }

  [[nodiscard]] Plan::Tensor tensor_operand(Recipe::Operand source, const TensorPattern& tensor,
                                            DType used) const {
    const bool negative = tensor.keys && tensor.keys->has("Negative");
    if (negative && tensor.dtype == DType::boolean) {
      fail("a bool tensor cannot have the dispatch key Negative");
    }
    return {.source = std::move(source),
            .stored = tensor.dtype,
            .used = used,
            .negative = negative,
            .conjugate = kind_of(tensor.dtype) == Kind::complex && tensor.keys &&
                         tensor.keys->has("Conjugate"),
            .device = tensor.device_type,
            .strides = broadcast_strides({tensor.sizes, tensor.strides}, plan_.sizes)};
  }

  [[nodiscard]] Plan::RunTimeNumber number_operand(const Parameter& parameter,
                                                   const Number& number) const {
    const DType used = used_dtype(parameter, number.dtype(), true);
    const bool is_real = kind_of(used) >= Kind::floating;
    if (number.kind == Kind::floating && !is_real) {
      fail("{} is a float ({}), but the call computes in {}", parameter.name,
           to_string(Value(number)), to_string(used));
    }
    Recipe::Operand source{is_real ? Source::real : Source::integer, parameter.name};
    if (kind_of(used) == Kind::integer && used != DType::i64 &&
        !listed(declaration_.wrap, parameter.name)) {
      // As in PyTorch, a u8 may be given as a negative number.
      source.max = used == DType::u8 ? 255 : (std::int64_t{1} << (8 * size_of(used) - 1)) - 1;
      source.min = used == DType::u8 ? -255 : -source.max - 1;
      if (number.bits) check_range(source, *number.bits);
    }
    return {std::move(source), used};
  }

  void write_to_out() {
    const DType result = result_dtype();
    if (out_->sizes != plan_.sizes) {
      fail("out has the sizes {}, but the result has {}", to_string(out_->sizes),
           to_string(plan_.sizes));
    }
    if (declaration_.exact_out && out_->dtype != result) {
      fail("out is {}, and for this op it must be exactly {}", to_string(out_->dtype),
           to_string(result));
    }
    if (kind_of(out_->dtype) < kind_of(result)) {
      fail("the result is {}, which cannot be cast to the {} of out", to_string(result),
           to_string(out_->dtype));
    }
    if (always_overlaps_itself(*out_)) {
      fail("out overlaps itself: with the strides {}, several elements have one address",
           to_string(out_->strides));
    }
    plan_.output = tensor_operand({Source::output}, *out_, result);
    plan_.result = {.dtype = out_->dtype, .argument = std::string(out_name)};
    for (const Product& size : out_->sizes) plan_.result.sizes.emplace_back(size);
    for (const Product& stride : out_->strides) plan_.result.strides.emplace_back(stride);
  }

  void write_to_new_tensor() {
    if (layouts_.empty()) layouts_.emplace_back();
    const Order order = result_order(layouts_, plan_.sizes);
    const TensorPattern result{.dtype = result_dtype(),
                               .device_type = plan_.device,
                               .sizes = plan_.sizes,
                               .strides = dense_strides(plan_.sizes, order)};
    meta_of(result);  // Throws if the result could not fit in memory.
    plan_.output = tensor_operand({Source::output}, result, result.dtype);
    plan_.result.dtype = result.dtype;
    for (const Product& size : result.sizes) plan_.result.sizes.emplace_back(size);
    plan_.result.strides.resize(order.size());
    Expr step = 1;
    for (const std::size_t dim : order) {
      plan_.result.strides[dim] = step;
      step = step * Expr::apply(Expr::Operator::max, plan_.result.sizes[dim], 1);
    }
  }

  const Declaration& declaration_;
  const Guard& guard_;
  std::span<const Parameter> parameters_;  ///< Without `out`.
  const TensorPattern* out_;
  std::vector<Layout> layouts_;
  Plan plan_;
};

template <class Tensor, class PlanType>
std::vector<Tensor*> tensors_of(PlanType& plan) {
  std::vector<Tensor*> tensors = {&plan.output};
  for (auto& input : plan.inputs) {
    if (auto* tensor = std::get_if<Plan::Tensor>(&input.value)) tensors.push_back(tensor);
  }
  return tensors;
}

}  // namespace

std::vector<Plan::Tensor*> Plan::tensors() { return tensors_of<Tensor>(*this); }
std::vector<const Plan::Tensor*> Plan::tensors() const { return tensors_of<const Tensor>(*this); }

Product Plan::count(std::size_t first) const {
  Product product = 1;
  for (const Product& size : std::span(sizes).subspan(first)) product = product * size;
  return product;
}

Plan make_plan(const Declaration& declaration, const Guard& guard) {
  try {
    return Planner(declaration, guard).run();
  } catch (const Error& error) {
    fail("{}: {}", guard.op, error.what());
  }
}

void check_range(const Recipe::Operand& operand, std::int64_t value) {
  if (value >= operand.min && value <= operand.max) return;
  fail("{} is {}, which overflows the dtype of the call: it must be from {} to {}",
       operand.argument, value, operand.min, operand.max);
}

}  // namespace kernary
