#include <algorithm>
#include <numeric>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/frontend/shapes.h"
#include "compiler/plan/general.h"
#include "compiler/plan/operands.h"

namespace kernary {
namespace {

using Axis = ShapedTensor::Axis;
using Fit = ShapedTensor::Fit;
/// For each axis of a shape, the tensor's dimensions that it stands for.
using Parting = std::vector<std::vector<int>>;
/// In a parting: a leading dimension that an expanded tensor lacks.
constexpr int missing = -1;

std::vector<int> dimensions_from(int first, int count) {
  std::vector<int> dims(count);
  std::iota(dims.begin(), dims.end(), first);
  for (int& dim : dims) dim = std::max(dim, missing);
  return dims;
}

/// A tensor that was given for a parameter, or for an item of one.
struct Given {
  const ShapedTensor* shape;
  const TensorPattern* tensor;
  std::string name;
  std::int64_t item;
  Parting parting;

  [[nodiscard]] int rank() const { return static_cast<int>(tensor->sizes.size()); }
  [[nodiscard]] std::vector<Product> sizes_of(std::size_t axis) const {
    std::vector<Product> sizes;
    for (const int dim : parting[axis]) sizes.push_back(dim == missing ? 1 : tensor->sizes[dim]);
    return sizes;
  }
};

class InputMatcher {
 public:
  InputMatcher(const Declaration& declaration, const Guard& guard, Plan& plan)
      : declaration_(declaration), guard_(guard), plan_(plan), call_{.device = plan.device} {}

  ShapedCall run() && {
    for (const Parameter& parameter : declaration_.parameters()) add_parameter(parameter);
    apply_checks(Stage::parameters);
    // A tensor that is expanded or narrowed takes its sizes from the others.
    for (const bool follows : {false, true}) {
      for (Given& given : given_) {
        if ((given.shape->fit == Fit::expand || given.shape->fit == Fit::narrow) == follows)
          bind(given);
      }
    }
    for (const ShapedTensor& shape : declaration_.inputs) {
      for (const Axis& axis : shape.axes) {
        if (axis.kind != Axis::Kind::formula) call_.sizes.try_emplace(axis.size.symbol_name());
      }
    }
    for (const auto& [name, sizes] : call_.sizes) call_.numbers[name] = Expr(product_of(sizes));
    for (const auto& [name, values] : declaration_.tunables)
      call_.numbers[name] = Expr::symbol(tunable_symbol(name));
    for (const Given& given : given_) check_formulas(given);
    apply_checks(Stage::inputs);
    name_sizes();
    apply_checks(Stage::results);
    for (const ShapedTensor& shape : declaration_.inputs) add_views(shape);
    return std::move(call_);
  }

 private:
  void add_parameter(const Parameter& parameter) {
    const Value& value = guard_[parameter.name];
    call_.numbers[parameter.name] = number_for(parameter, value);
    if (!parameter.takes_tensors()) return add_other(parameter, value);
    if (value.is<Number>()) fail("{} must be a tensor, not a number", parameter.name);
    const auto input = std::ranges::find(declaration_.inputs, parameter.name, &ShapedTensor::name);
    if (input == declaration_.inputs.end()) return;  // It is one of the epilogue's.
    const ShapedTensor* shape = &*input;
    if (const auto* tensor = value.as<TensorPattern>())
      given_.push_back({shape, tensor, parameter.name, 0});
    const auto* list = value.as<List>();
    for (std::int64_t i = 0; list != nullptr && i < std::ssize(*list); ++i) {
      const auto* tensor = (*list)[i].as<TensorPattern>();
      if (tensor != nullptr) given_.push_back({shape, tensor, item_name(parameter.name, i), i});
    }
  }

  void add_other(const Parameter& parameter, const Value& value) {
    const std::string& name = parameter.name;
    call_.others[name] = value;
    if (const auto* dtype = value.as<DType>()) call_.types[name] = *dtype;
    if (parameter.type == ParameterType::integer && !value.is<None>()) {
      call_.numbers[name] = Expr(integer_of(value));
      if (!is_named_in_a_shape(name)) return;
      call_.sizes[name] = {integer_of(value)};
      origins_[name] = "the argument";
    } else if (const auto* list = value.as<List>()) {
      call_.numbers[length_symbol(name)] = std::ssize(*list);
      for (std::size_t i = 0; i < list->size(); ++i) {
        call_.numbers[item_name(name, i)] = Expr(integer_of((*list)[i]));
      }
    }
  }

  /// Those that results take from an `int[]` parameter, or from `NAME := formula`.
  void name_sizes() {
    const auto add = [&](const std::string& name, const Expr& size) {
      plan_.require(is_less(-1, size), fmt::format("the size {} would be negative", name));
      call_.sizes[name].push_back(plan_.derived.add(size));
    };
    for (const ShapedTensor& result : declaration_.results) {
      for (const Axis& axis : result.axes) {
        const std::string& name = axis.size.symbol_name();
        const auto* list = axis.kind == Axis::Kind::group ? guard_[name].as<List>() : nullptr;
        if (list == nullptr || !call_.others.contains(name) ||
            !call_.sizes.try_emplace(name).second)
          continue;
        for (const Value& size : *list) add(name, Expr(integer_of(size)));
        call_.numbers[name] = Expr(product_of(call_.sizes[name]));
      }
    }
    for (const auto& [name, formula] : declaration_.named_sizes) {
      add(name, call_.numbers[name] = call_.evaluate(formula));
    }
  }

  [[nodiscard]] bool is_named_in_a_shape(const std::string& name) const {
    return std::ranges::any_of(declaration_.inputs, [&](const ShapedTensor& shape) {
      return std::ranges::count(shape.axes, Expr::symbol(name), &Axis::size) != 0;
    });
  }

  /// By when a name in a check has its value.
  enum class Stage : std::uint8_t { parameters, inputs, results };

  [[nodiscard]] Stage stage_of(const std::string& name) const {
    if (declaration_.parameter(name.substr(0, name.find('['))) != nullptr) return Stage::parameters;
    const auto has_name = [&](const auto& named) { return named.first == name; };
    return std::ranges::any_of(declaration_.named_sizes, has_name) ? Stage::results : Stage::inputs;
  }

  /// Each comes as early as it can, because its message says more than a later mismatch would.
  void apply_checks(Stage now) {
    for (const Recipe::Check& check : declaration_.checks) {
      Stage stage = Stage::parameters;
      static_cast<void>(check.condition.substituted([&](const std::string& name) {
        stage = std::max(stage, stage_of(name));
        return Expr::symbol(name);
      }));
      if (stage == now) plan_.require(call_.evaluate(check.condition), check.message);
    }
  }

  void bind(Given& given) {
    const std::string& type = given.shape->type;
    if (type != "Tensor" && !find_dtype(type)) {
      const DType dtype = call_.types.try_emplace(type, given.tensor->dtype).first->second;
      const std::string& origin = origins_.try_emplace(type, given.name).first->second;
      if (dtype != given.tensor->dtype) {
        fail("{} is {}, but must have the dtype of {}, which is {}", given.name,
             to_string(given.tensor->dtype), origin, to_string(dtype));
      }
    }
    given.parting = part(given);
    for (std::size_t axis = 0; axis < given.parting.size(); ++axis) {
      if (given.shape->axes[axis].kind != Axis::Kind::formula) bind_axis(given, axis);
    }
  }

  [[nodiscard]] Parting part(const Given& given) const {
    const std::vector<Axis>& axes = given.shape->axes;
    if (axes.size() == 3 && !axes[1].at.empty()) {
      if (axes[1].kind == Axis::Kind::group) return part_by_list(given, axes[1].at);
      const std::int64_t at = guard_[axes[1].at].as<Number>()->bits.value();
      const int dim = static_cast<int>(wrapped_dimension(axes[1].at, at, given.rank()));
      if (given.rank() == 0) return Parting(3);
      return {dimensions_from(0, dim), {dim}, dimensions_from(dim + 1, given.rank() - dim - 1)};
    }
    std::vector<int> counts;
    std::optional<std::size_t> free_group;
    for (const Axis& axis : axes) {
      const auto known = call_.sizes.find(axis.size.symbol_name());
      const bool is_group = axis.kind == Axis::Kind::group;
      const bool is_free =
          is_group && (given.shape->fit != Fit::expand || known == call_.sizes.end());
      if (is_free) free_group = counts.size();
      counts.push_back(is_free || axis.kind == Axis::Kind::lacking ? 0
                       : is_group ? static_cast<int>(known->second.size())
                                  : 1);
    }
    int next = given.rank() - std::reduce(counts.begin(), counts.end());
    if (free_group && next > 0) counts[*free_group] = std::exchange(next, 0);
    for (int dim = 0; dim < next; ++dim) {
      if (given.tensor->sizes[dim] == 1) continue;
      fail("{} has the sizes {}, which are too many to be broadcast to its place", given.name,
           to_string(given.tensor->sizes));
    }
    Parting parting;
    for (const int count : counts)
      parting.push_back(dimensions_from(std::exchange(next, next + count), count));
    return parting;
  }

  /// NumPy's rule: each tensor of the list stands at one dimension, or a mask at as many as it has.
  /// If those are not neighbours, no dimension counts as before them.
  [[nodiscard]] Parting part_by_list(const Given& given, const std::string& name) const {
    Parting parting(3);
    std::vector<int> free;
    int dim = 0;
    for (const Value& item : *guard_[name].as<List>()) {
      const auto* tensor = item.as<TensorPattern>();
      const std::size_t count =
          tensor != nullptr && tensor->dtype == DType::boolean ? tensor->sizes.size() : 1;
      for (std::size_t i = 0; i < count; ++i)
        (tensor != nullptr ? parting[1] : free).push_back(dim++);
    }
    if (dim > given.rank())
      fail("{} covers {} dimensions, but {} has {}", name, dim, given.name, given.rank());
    while (dim < given.rank()) free.push_back(dim++);
    const std::vector<int>& covered = parting[1];
    const bool is_run =
        !covered.empty() && covered.back() - covered.front() + 1 == std::ssize(covered);
    for (const int each : free) parting[is_run && each < covered.front() ? 0 : 2].push_back(each);
    return parting;
  }

  void bind_axis(const Given& given, std::size_t axis) {
    const std::string& name = given.shape->axes[axis].size.symbol_name();
    std::vector<Product> own = given.sizes_of(axis);
    const auto [entry, is_new] = call_.sizes.try_emplace(name, own);
    const std::string& origin = origins_.try_emplace(name, given.name).first->second;
    std::vector<Product>& shared = entry->second;
    if (is_new || own == shared) return;
    const Fit fit = given.shape->fit;
    const bool is_group = given.shape->axes[axis].kind == Axis::Kind::group;
    const auto text = [&](const std::vector<Product>& sizes) {
      return is_group || sizes.size() != 1 ? to_string(sizes) : to_string(sizes.front());
    };
    const bool has_symbol = !product_of(own).is_number() || !product_of(shared).is_number();
    const std::string message =
        fmt::format("{} has the sizes {}, so its {} is {}, but {} has {}{}", given.name,
                    to_string(given.tensor->sizes), name, text(own), origin, text(shared),
                    fit == Fit::narrow ? ", which must be no larger"
                    : has_symbol       ? "; give equal sizes one named symbol"
                                       : "");
    const bool stretches_others = fit == Fit::broadcast && is_group && may_stretch(name);
    if (stretches_others && own.size() > shared.size())
      shared.insert(shared.begin(), own.size() - shared.size(), 1);
    if (fit == Fit::broadcast && is_group && own.size() < shared.size())
      own.insert(own.begin(), shared.size() - own.size(), 1);
    if (own.size() != shared.size()) {
      fail("{} has the sizes {}, but to go with {} its rank must be {}", given.name,
           to_string(given.tensor->sizes), origin,
           given.tensor->sizes.size() + shared.size() - own.size());
    }
    for (std::size_t dim = 0; dim < own.size(); ++dim) {
      if (stretches_others && shared[dim] == 1) shared[dim] = own[dim];
      const bool is_stretched =
          own[dim] == 1 && (fit == Fit::expand || (fit == Fit::broadcast && is_group));
      if (own[dim] == shared[dim] || is_stretched) continue;
      plan_.require(fit == Fit::narrow ? is_less(Expr(shared[dim]), Expr(own[dim]) + 1) : 0,
                    message);
    }
  }

  /// Whether every tensor that has set a group's sizes can be broadcast to larger ones.
  [[nodiscard]] bool may_stretch(const std::string& name) const {
    return std::ranges::none_of(given_, [&](const Given& given) {
      return given.shape->fit == Fit::exact && !given.parting.empty() &&
             std::ranges::count(given.shape->axes, Expr::symbol(name), &Axis::size) != 0;
    });
  }

  void check_formulas(const Given& given) {
    for (std::size_t axis = 0; axis < given.parting.size(); ++axis) {
      if (given.shape->axes[axis].kind != Axis::Kind::formula) continue;
      const Expr wanted = call_.evaluate(given.shape->axes[axis].size);
      plan_.require(is_equal(Expr(given.sizes_of(axis).front()), wanted),
                    fmt::format("{} has the sizes {}, but sizes[{}] must be {}", given.name,
                                to_string(given.tensor->sizes), given.parting[axis].front(),
                                wanted.is_number() ? std::to_string(wanted.number())
                                                   : "as its declaration says"));
    }
  }

  void add_views(const ShapedTensor& shape) {
    const Parameter& parameter = *declaration_.parameter(shape.name);
    ShapedCall::Argument argument{&shape, {}, parameter.is_written};
    for (const Given& given : given_) {
      if (given.shape != &shape) continue;
      argument.views.push_back(view_of(given));
      if (shape.axes.size() != 3 || shape.axes[1].at.empty() ||
          shape.axes[1].kind != Axis::Kind::group)
        continue;
      Order order;
      for (const auto& dims : given.parting) order.insert(order.end(), dims.begin(), dims.end());
      call_.orders[&shape] = std::move(order);
    }
    if (argument.views.empty() && parameter.type == ParameterType::tensor) {
      const auto type = call_.types.find(shape.type);
      const DType dtype =
          type != call_.types.end() ? type->second : find_dtype(shape.type).value_or(DType::f32);
      argument.views.push_back({.tensor = {.stored = dtype, .used = dtype, .device = call_.device},
                                .axes = decltype(ShapedCall::View::axes)(shape.axes.size()),
                                .is_absent = true});
    }
    call_.tensors.push_back(std::move(argument));
  }

  [[nodiscard]] ShapedCall::View view_of(const Given& given) const {
    const TensorPattern& tensor = *given.tensor;
    ShapedCall::View view{
        tensor_operand({Recipe::Operand::Source::tensor, given.shape->name, given.item}, tensor,
                       tensor.dtype, tensor.sizes)};
    for (std::size_t axis = 0; axis < given.parting.size(); ++axis) {
      const Axis& declared = given.shape->axes[axis];
      const std::vector<Product> sizes = declared.kind == Axis::Kind::formula
                                             ? given.sizes_of(axis)
                                             : call_.sizes.at(declared.size.symbol_name());
      std::vector<int> dims = given.parting[axis];
      dims.insert(dims.begin(), sizes.size() - dims.size(), missing);
      auto& seen = view.axes.emplace_back();
      for (std::size_t i = 0; i < dims.size(); ++i) {
        const bool is_stretched =
            dims[i] == missing || (tensor.sizes[dims[i]] == 1 && sizes[i] != 1);
        seen.push_back({sizes[i], is_stretched ? 0 : tensor.strides[dims[i]]});
      }
    }
    return view;
  }

  const Declaration& declaration_;
  const Guard& guard_;
  Plan& plan_;
  ShapedCall call_;
  std::vector<Given> given_;
  std::map<std::string, std::string> origins_;  ///< The tensor that settled each size and type.
};

}  // namespace

Expr ShapedCall::evaluate(const Expr& size) const {
  return size.substituted([&](const std::string& name) -> Expr {
    const auto found = numbers.find(name);
    return found != numbers.end() ? found->second : 0;  // An item past the end of its list.
  });
}

ShapedCall match_inputs(const Declaration& declaration, const Guard& guard, Plan& plan) {
  return InputMatcher(declaration, guard, plan).run();
}

}  // namespace kernary
