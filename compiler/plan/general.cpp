#include "compiler/plan/general.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/plan/operands.h"

namespace kernary {
namespace {

using Axis = ShapedTensor::Axis;
using Source = Recipe::Operand::Source;

class GeneralPlanner {
 public:
  GeneralPlanner(const Declaration& declaration, const Guard& guard)
      : declaration_(declaration),
        guard_(guard),
        plan_{.device = checked_device(declaration, guard)},
        call_(match_inputs(declaration, guard, plan_)) {}

  Plan run() && {
    const auto* outs = guard_[out_name].as<List>();
    if (outs != nullptr && outs->size() != declaration_.results.size()) {
      fail("out has {} tensors, but the op has {} results", outs->size(),
           declaration_.results.size());
    }
    for (const ShapedTensor& result : declaration_.results) add_result(result, outs);
    for (const ShapedTensor& shape : declaration_.epilogue_tensors) add_epilogue_tensor(shape);
    for (const Parameter& parameter : declaration_.parameters()) {
      if (parameter.is_written) add_written_outputs(plan_, parameter.name, guard_[parameter.name]);
    }
    if (plan_.recipe.outputs.empty()) fail("no tensor is given to write to");
    for (const ShapedTensor& scratch : declaration_.scratch) add_scratch(scratch);
    check_constants();
    for (const ShapedTensor& input : declaration_.inputs) check_pointer(input, guard_[input.name]);
    check_backend();
    plan_.loops = std::make_shared<const ShapedCall>(std::move(call_));
    return std::move(plan_);
  }

 private:
  /// The sizes of a result or a scratch tensor, axis by axis.
  std::vector<std::vector<Product>> sizes_of(const ShapedTensor& shape, bool is_scratch = false) {
    std::vector<std::vector<Product>> axes;
    for (const ShapedTensor::Axis& axis : shape.axes) {
      if (const auto named = call_.sizes.find(axis.size.symbol_name());
          named != call_.sizes.end()) {
        axes.push_back(named->second);
        continue;
      }
      const Expr size = call_.evaluate(axis.size);
      const bool is_tuned = !declaration_.tunables.empty() && is_scratch;
      if (!is_tuned) {
        plan_.require(is_less(-1, size), fmt::format("a size of {} would be negative", shape.name));
      }
      axes.push_back({plan_.derived.add(is_tuned ? max(size, 0) : size)});
    }
    return axes;
  }

  /// Which dimension of the tensor each one of its view is. They are in order, unless it has the
  /// shape of an input whose indexed dimensions were brought together.
  [[nodiscard]] std::size_t place_of(const ShapedTensor& shape, std::size_t dim) const {
    for (const auto& [input, order] : call_.orders) {
      if (std::ranges::equal(input->axes, shape.axes, {}, &Axis::size, &Axis::size))
        return order.at(dim);
    }
    return dim;
  }

  TensorPattern contiguous(const ShapedTensor& shape,
                           const std::vector<std::vector<Product>>& axes) {
    const auto fixed = find_dtype(shape.type);
    if (!fixed && !call_.types.contains(shape.type)) fail("no tensor says what {} is", shape.type);
    TensorPattern tensor{.dtype = fixed ? *fixed : call_.types.at(shape.type),
                         .device_type = plan_.device};
    std::vector<Product> seen;
    for (const auto& axis : axes) seen.insert(seen.end(), axis.begin(), axis.end());
    if (seen.size() > max_rank)
      fail("{} has too many dimensions: the limit is {}", shape.name, max_rank);
    tensor.sizes = seen;
    for (std::size_t dim = 0; dim < seen.size(); ++dim)
      tensor.sizes[place_of(shape, dim)] = seen[dim];
    tensor.strides = dense_strides(tensor.sizes, row_major(tensor.sizes.size()));
    return tensor;
  }

  void add_view(const ShapedTensor& shape, const std::vector<std::vector<Product>>& axes,
                const TensorPattern& tensor, const Recipe::Operand& source) {
    ShapedCall::View view{
        .tensor = tensor_operand(source, tensor, tensor.dtype, tensor.sizes),
        .offset_bytes = source.source == Source::workspace ? call_.workspace_bytes : 0};
    for (std::size_t dim = 0; const auto& axis : axes) {
      auto& seen = view.axes.emplace_back();
      for (const Product& size : axis)
        seen.push_back({size, tensor.strides[place_of(shape, dim++)]});
    }
    call_.tensors.push_back({&shape, {std::move(view)}, true});
  }

  void add_result(const ShapedTensor& shape, const List* outs) {
    const std::size_t index = plan_.recipe.outputs.size();
    const auto axes = sizes_of(shape);
    const TensorPattern fresh = contiguous(shape, axes);
    const Value& given = outs != nullptr ? (*outs)[index] : guard_[out_name];
    const auto* out = given.as<TensorPattern>();
    if (out == nullptr) {
      plan_.recipe.outputs.push_back(
          new_output(fresh.dtype, fresh.sizes, row_major(fresh.sizes.size())));
    } else {
      const auto item = outs != nullptr ? std::optional(index) : std::nullopt;
      require_exact_out(plan_, *out, fresh, item);
      check_pointer(shape, given);
      plan_.recipe.outputs.emplace_back(given_output(*out, out_name, item)).may_be =
          index == 0 ? declaration_.in_place : "";
    }
    add_view(shape, axes, out != nullptr ? *out : fresh,
             {Source::output, "", static_cast<std::int64_t>(index)});
  }

  void add_epilogue_tensor(const ShapedTensor& shape) {
    add_view(shape, sizes_of(shape), *guard_[shape.name].as<TensorPattern>(),
             {Source::tensor, shape.name});
    call_.tensors.back().is_written = declaration_.parameter(shape.name)->is_written;
  }

  void add_scratch(const ShapedTensor& shape) {
    constexpr std::int64_t alignment = 64;
    const auto axes = sizes_of(shape, true);
    const TensorPattern tensor = contiguous(shape, axes);
    add_view(shape, axes, tensor, {Source::workspace});
    const Expr bytes =
        Expr(product_of(tensor.sizes)) * static_cast<std::int64_t>(size_of(tensor.dtype));
    call_.workspace_bytes = call_.workspace_bytes + (ceil_divide(bytes, alignment) * alignment);
  }

  void check_constants() const {
    for (const std::string& name : declaration_.constants) {
      if (call_.numbers.at(name).is_number()) continue;
      fail("{} is a constant of this op, so a guard must give it as a number, not {}", name,
           to_string(call_.sizes.at(name)));
    }
  }

  void check_pointer(const ShapedTensor& shape, const Value& given) const {
    if (!shape.is_pointer) return;
    if (const auto* list = given.as<List>()) {
      for (const Value& item : *list) check_pointer(shape, item);
    }
    const auto* tensor = given.as<TensorPattern>();
    if (tensor == nullptr) return;
    const bool is_lazy =
        tensor->keys && (tensor->keys->has("Negative") || tensor->keys->has("Conjugate"));
    const bool is_dense =
        product_of(tensor->sizes) == 0 ||
        is_dense_in({tensor->sizes, tensor->strides}, row_major(tensor->sizes.size()));
    if (is_lazy || !is_dense || tensor->device_type != plan_.device) {
      fail("{} is {}, but the body takes a plain pointer, so it must be {}", shape.name,
           to_string(given),
           is_lazy    ? "neither negated nor conjugated"
           : is_dense ? "on the call's device"
                      : "contiguous");
    }
  }

  void check_backend() const {
    const auto runs_here = [&](const Step& step) {
      return step.only_on.value_or(plan_.device) == plan_.device;
    };
    if (plan_.device == DeviceType::meta || std::ranges::any_of(declaration_.steps, runs_here))
      return;
    const bool is_cuda = plan_.device == DeviceType::cuda;
    fail("the call is on {}, but the op has a body only for {}", is_cuda ? "CUDA" : "the CPU",
         is_cuda ? "the CPU" : "CUDA");
  }

  const Declaration& declaration_;
  const Guard& guard_;
  Plan plan_;
  ShapedCall call_;
};

}  // namespace

std::vector<ShapedCall::View::Dimension> coalesced(
    const std::vector<ShapedCall::View::Dimension>& dims) {
  std::vector<ShapedCall::View::Dimension> runs;
  for (std::size_t i = dims.size(); i-- > 0;) {
    const ShapedCall::View::Dimension& dim = dims[i];
    if (dim.size == 0) return {{0, 1}};
    if (dim.size == 1) continue;
    if (!runs.empty() && dim.stride == runs.back().stride * runs.back().size) {
      runs.back().size = runs.back().size * dim.size;
    } else {
      runs.push_back(dim);
    }
  }
  return runs;
}

Plan plan_general(const Declaration& declaration, const Guard& guard) {
  return GeneralPlanner(declaration, guard).run();
}

}  // namespace kernary
