#include "compiler/graph/functions.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "cache/base/immortal.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/graph/views.h"
#include "compiler/plan/forms.h"

namespace kernary {
namespace {

/// One call of a function, with its arguments bound.
class FunctionCall {
 public:
  FunctionCall(BoundCall call, GraphBuilder& builder)
      : call_(std::move(call)), builder_(builder), table_(builder.sizes()) {
    if (const auto self = call_.values.find("self"); self != call_.values.end()) {
      if (self->second.as<GraphTensor>() == nullptr) fail("self must be a tensor, not a number");
      view_ = *self->second.as<GraphTensor>();
    }
  }

  GraphValue check() {
    builder_.require(is_equal(is_equal(integer("condition"), 0), 0),
                     std::get<std::string>(call_.guard["message"]));
    return Value();
  }

  GraphValue size() { return size_value(view_.sizes[dimension("dim")]); }

  GraphValue contiguous() {
    return is_contiguous(view_) ? view_ : builder_.copy_in_place_of_view(view_);
  }

  GraphValue reshape() {
    std::vector<Product> sizes = integers("shape");
    const Product count = product_of(view_.sizes);
    if (const auto free = std::ranges::find(sizes, Product(-1)); free != sizes.end()) {
      *free = 1;
      const Expr others(product_of(sizes));
      if (std::ranges::count(sizes, Product(-1)) != 0 || others == 0)
        fail("-1 is ambiguous in {}", to_string(call_.guard["shape"]));
      *free = table_.product(ceil_divide(Expr(count), others));
    }
    require_sizes(sizes);
    require(is_equal(Expr(count), Expr(product_of(sizes))),
            fmt::format("the sizes {} do not hold as many elements as {}", to_string(sizes),
                        to_string(view_.sizes)));
    if (auto view = reshaped(view_, sizes, table_)) return *view;
    return reshaped(builder_.copy_in_place_of_view(view_), sizes, table_).value();
  }

  GraphValue expand() {
    std::vector<Product> sizes = integers("size");
    if (sizes.size() < rank()) fail("size has fewer than the {} dimensions of self", rank());
    const std::size_t added = sizes.size() - rank();
    for (std::size_t dim = 0; dim < rank(); ++dim) {
      Product& wanted = sizes[added + dim];
      if (wanted == -1) wanted = view_.sizes[dim];
      if (view_.sizes[dim] == 1) continue;
      require(is_equal(Expr(wanted), Expr(view_.sizes[dim])),
              fmt::format("the sizes {} do not broadcast to {}", to_string(view_.sizes),
                          to_string(call_.guard["size"])));
      view_.sizes[dim] = wanted;
    }
    require_sizes(sizes);
    return expanded(view_, sizes);
  }

  GraphValue permute() {
    Order dims;
    for (const Product& dim : integers("dims")) dims.push_back(wrapped("dims", dim, rank()));
    if (!std::ranges::is_permutation(dims, row_major(rank()))) {
      fail("dims must have each of the {} dimensions once", rank());
    }
    return permuted(view_, dims);
  }

  GraphValue transpose() {
    Order dims(rank());
    std::iota(dims.begin(), dims.end(), 0);
    std::swap(dims[dimension("dim0")], dims[dimension("dim1")]);
    return permuted(view_, dims);
  }

  GraphValue unsqueeze() {
    if (rank() == max_rank) fail("a tensor can have {} dimensions", max_rank);
    const auto dim = static_cast<int>(wrapped("dim", integer_of(call_.guard["dim"]), rank() + 1));
    const Product stride = std::cmp_equal(dim, rank()) ? 1 : view_.strides[dim] * view_.sizes[dim];
    view_.sizes.insert(view_.sizes.begin() + dim, 1);
    view_.strides.insert(view_.strides.begin() + dim, stride);
    return view_;
  }

  GraphValue squeeze() {
    const std::size_t dim = dimension("dim");
    require(is_equal(Expr(view_.sizes[dim]), 1),
            fmt::format("dimension {} must have the size 1", dim));
    return without(dim);
  }

  GraphValue select() {
    const std::size_t dim = dimension("dim");
    const Expr index = position("index", dim);
    take(dim, index, index + 1, 1);
    return without(dim);
  }

  GraphValue narrow() {
    const std::size_t dim = dimension("dim");
    const Expr start = position("start", dim);
    take(dim, start, start + integer("length"), 1);
    return view_;
  }

  GraphValue slice() {
    const std::size_t dim = dimension("dim");
    const Expr step = integer("step");
    if (!step.is_number() || step.number() <= 0) fail("step must be a positive number");
    take(dim, position("start", dim),
         call_.guard["end"].is<None>() ? Expr(view_.sizes[dim]) : position("end", dim),
         step.number());
    return view_;
  }

 private:
  [[nodiscard]] std::size_t rank() const { return view_.sizes.size(); }
  [[nodiscard]] Expr integer(std::string_view name) const {
    return Expr(integer_of(call_.guard[name]));
  }

  [[nodiscard]] std::vector<Product> integers(std::string_view name) const {
    std::vector<Product> all;
    for (const Value& item : std::get<List>(call_.guard[name])) all.push_back(integer_of(item));
    if (all.size() > max_rank) fail("a tensor can have {} dimensions", max_rank);
    return all;
  }

  static std::size_t wrapped(std::string_view name, const Product& dim, std::size_t count) {
    if (!dim.is_number()) fail("{} must be a number, not {}", name, to_string(dim));
    if (count == 0) fail("self has no dimensions");
    return wrapped_dimension(name, dim.factor(), count);
  }

  [[nodiscard]] std::size_t dimension(std::string_view name) const {
    return wrapped(name, integer_of(call_.guard[name]), rank());
  }

  /// A negative number counts from the end.
  [[nodiscard]] Expr position(std::string_view name, std::size_t dim) const {
    const Expr given = integer(name);
    return given.is_number() && given.number() < 0 ? given + Expr(view_.sizes[dim]) : given;
  }

  void require(const Expr& condition, const std::string& message) {
    if (table_.simplified(condition) == 0) fail("{}", message);
    builder_.require(condition, call_.guard.op + ": " + message);
  }

  void require_sizes(std::span<const Product> sizes) {
    for (const Product& size : sizes) {
      require(is_less(-1, Expr(size)),
              fmt::format("the size {} cannot be negative", to_string(size)));
    }
  }

  void take(std::size_t dim, const Expr& start, const Expr& end, std::int64_t step) {
    const std::string message =
        fmt::format("the range from {} to {} is not within the size {} of dimension {}",
                    to_string(table_.product(start)), to_string(table_.product(end)),
                    to_string(view_.sizes[dim]), dim);
    require(is_less(-1, start) * is_less(start, end + 1) * is_less(end, Expr(view_.sizes[dim]) + 1),
            message);
    view_.offset = table_.simplified(view_.offset + (start * Expr(view_.strides[dim])));
    view_.sizes[dim] = table_.product(ceil_divide(end - start, step));
    view_.strides[dim] = view_.strides[dim] * step;
  }

  GraphValue without(std::size_t dim) {
    view_.sizes.erase(view_.sizes.begin() + static_cast<int>(dim));
    view_.strides.erase(view_.strides.begin() + static_cast<int>(dim));
    return view_;
  }

  BoundCall call_;
  GraphBuilder& builder_;
  SizeTable& table_;
  GraphTensor view_;
};

struct Function {
  OpDefinition signature;
  GraphValue (FunctionCall::*run)();
};

/// A declaration is only a way to bind the arguments here, so its form means nothing.
Function function_of(std::string_view name, std::string_view parameters,
                     GraphValue (FunctionCall::*run)()) {
  return {OpDefinition::from_bundle(
              {.declarations = fmt::format("graph {}({}) -> result", name, parameters)}),
          run};
}

const std::vector<Function>& functions() {
  static const Immortal all(std::vector{
      function_of("check", "int condition, str message, *, Device? device = none",
                  &FunctionCall::check),
      function_of("contiguous", "Tensor self", &FunctionCall::contiguous),
      function_of("expand", "Tensor self, int[] size", &FunctionCall::expand),
      function_of("narrow", "Tensor self, int dim, int start, int length", &FunctionCall::narrow),
      function_of("permute", "Tensor self, int[] dims", &FunctionCall::permute),
      function_of("reshape", "Tensor self, int[] shape", &FunctionCall::reshape),
      function_of("select", "Tensor self, int dim, int index", &FunctionCall::select),
      function_of("size", "Tensor self, int dim", &FunctionCall::size),
      function_of("slice", "Tensor self, int dim, int start = 0, int? end = none, int step = 1",
                  &FunctionCall::slice),
      function_of("squeeze", "Tensor self, int dim", &FunctionCall::squeeze),
      function_of("transpose", "Tensor self, int dim0, int dim1", &FunctionCall::transpose),
      function_of("unsqueeze", "Tensor self, int dim", &FunctionCall::unsqueeze),
  });
  return all.value;
}

}  // namespace

GraphValue size_value(const Product& size) {
  return size.is_number() ? Value(Number::of(size.factor())) : Value(SymbolicSize{size});
}

GraphValue call_graph_function(std::string_view name, std::span<const GraphArgument> arguments,
                               GraphBuilder& builder) {
  const Function& function = *std::ranges::find(
      functions(), name, [](const Function& each) { return each.signature.name(); });
  BoundCall call = bind_call(function.signature, arguments);
  try {
    if (!call.guard[out_name].is<None>()) fail("it is no op, and takes no out");
    return (FunctionCall(std::move(call), builder).*function.run)();
  } catch (const Error& error) {
    if (name == "check") throw;
    fail_within(name, error);
  }
}

}  // namespace kernary
