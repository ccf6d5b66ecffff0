#include "compiler/frontend/shapes.h"

#include <algorithm>

#include "cache/base/text.h"

namespace kernary {
namespace {

using Axis = ShapedTensor::Axis;

Expr is_zero(Expr value) { return is_equal(std::move(value), 0); }

/// Each method reads the operators of one precedence.
class SizeParser {
 public:
  SizeParser(Scanner& scanner, const std::optional<Names>& known) : in_(scanner), known_(known) {}

  Expr either() {
    Expr value = both();
    while (in_.accept("||")) value = is_less(is_zero(value) * is_zero(both()), 1);
    return value;
  }

 private:
  Expr both() {
    Expr value = comparison();
    while (in_.accept("&&")) value = is_less(is_zero(value) + is_zero(comparison()), 1);
    return value;
  }

  Expr comparison() {
    Expr left = sum();
    if (in_.accept("==")) return is_equal(left, sum());
    if (in_.accept("!=")) return is_less(is_equal(left, sum()), 1);
    if (in_.accept("<=")) return is_less(left, sum() + 1);
    if (in_.accept(">=")) return is_less(sum(), left + 1);
    if (in_.accept("<")) return is_less(left, sum());
    return in_.accept(">") ? is_less(sum(), left) : left;
  }

  Expr sum() {
    Expr value = product();
    while (in_.peek() == '+' || in_.peek() == '-') {
      const bool adds = in_.peek() == '+';
      in_.skip(1);
      value = adds ? value + product() : value - product();
    }
    return value;
  }

  Expr product() {
    Expr value = single();
    while (true) {
      if (in_.accept("*")) {
        value = value * single();
      } else if (in_.accept("/")) {
        value = ceil_divide(value + 1, divisor()) - 1;
      } else if (in_.accept("%")) {
        value = Expr::apply(Expr::Operator::modulo, value, divisor());
      } else {
        return value;
      }
    }
  }

  Expr divisor() {
    Expr value = single();
    if (value.is_number() && value.number() <= 0) in_.error("a divisor must be positive");
    return value;
  }

  Expr single() {
    in_.check(limits::nesting, depth_++);
    Expr value = nested();
    --depth_;
    return value;
  }

  Expr nested() {
    if (in_.peek() == '"') in_.error("only a body can compare a str; overloads can choose by one");
    if (in_.accept("!")) return is_zero(single());
    if (is_digit(in_.peek()) || in_.peek() == '-') return in_.integer();
    if (in_.accept("(")) {
      Expr value = either();
      in_.expect(")");
      return value;
    }
    const Scanner start = in_;
    const std::string name(in_.word("a size"));
    if (in_.accept("(")) return function(start, name);
    if (in_.accept("[")) return item_of(start, name);
    if (known_ && std::ranges::count(*known_, name) == 0) {
      start.error(fmt::format(
          "{} is not a size of any input, or an int, bool, list or optional parameter{}", name,
          suggestion(name, {known_->begin(), known_->end()})));
    }
    return Expr::symbol(name);
  }

  void require_list(const Scanner& start, const std::string& name) const {
    if (!known_ || std::ranges::count(*known_, length_symbol(name)) == 0) {
      start.error(name + " is not an int[] parameter of a general op");
    }
  }

  Expr item_of(const Scanner& start, const std::string& name) {
    require_list(start, name);
    if (!is_digit(in_.peek())) in_.expected("an index");
    const std::int64_t index = in_.integer();
    in_.expect("]");
    return Expr::symbol(item_name(name, index));
  }

  Expr function(const Scanner& start, std::string_view name) {
    if (name == "len") {
      const std::string list(in_.word("the name of an int[] parameter"));
      require_list(start, list);
      in_.expect(")");
      return Expr::symbol(length_symbol(list));
    }
    if (name == "next_power_of_2") return next_power_of_2();
    if (!is_size_function(name)) {
      start.error(fmt::format(
          "unknown function '{}'; a size can use min, max, ceil_div, next_power_of_2 and len",
          name));
    }
    const Expr first = either();
    in_.expect(",");
    const Expr second = either();
    in_.expect(")");
    if (name == "ceil_div") return ceil_divide(first, second);
    return name == "min" ? min(first, second) : max(first, second);
  }

  /// 1, plus each power of two that is below the size. A larger size than 2^40 gives that.
  Expr next_power_of_2() {
    if (std::exchange(is_in_power_, true)) in_.error("next_power_of_2 cannot be nested");
    const Expr size = either();
    is_in_power_ = false;
    in_.expect(")");
    std::vector<Expr> terms = {1};
    for (std::int64_t power = 1; power < std::int64_t{1} << 40; power *= 2)
      terms.push_back(is_less(power, size) * power);
    return sum_of(terms);
  }

  Scanner& in_;
  bool is_in_power_ = false;
  const std::optional<Names>& known_;
  std::size_t depth_ = 0;
};

Axis read_axis(Scanner& in, const std::optional<Names>& known) {
  Axis axis;
  const bool is_group = in.accept("*");
  axis.size = read_size(in, known);
  const bool is_named = !axis.size.symbol_name().empty();
  axis.kind = is_group ? Axis::Kind::group : is_named ? Axis::Kind::single : Axis::Kind::formula;
  if (is_group && !is_named) in.error("a name must follow *");
  if (axis.kind == Axis::Kind::single && in.accept("=")) {
    in.expect("1");
    axis.kind = Axis::Kind::lacking;
  } else if (is_named && !known && in.accept("@")) {
    axis.at = in.word("the name of a parameter");
  }
  return axis;
}

void check_room_for_axis(const Scanner& in, const std::vector<Axis>& axes) {
  if (axes.size() < max_rank) return;
  in.error(fmt::format("the shape has too many axes: the limit is {}", max_rank));
}

/// It may also be `NAME := formula`, which names a size for the clauses and the body.
Axis read_made_axis(Scanner& in, Declaration& declaration) {
  const Names known = names_in_sizes(declaration);
  Scanner ahead = in;
  const std::string name(is_word_start(ahead.peek()) ? ahead.word("a size") : "");
  if (name.empty() || !ahead.accept(":=")) return read_axis(in, known);
  if (declaration.parameter(name) != nullptr || std::ranges::count(known, name) != 0) {
    in.error(name + " is taken");
  }
  in = ahead;
  declaration.named_sizes.emplace_back(name, read_size(in, known));
  return {.size = Expr::symbol(name)};
}

void check_anchor(const ShapedTensor& tensor, const Axis& axis, const Declaration& declaration) {
  const Parameter* anchor = declaration.parameter(axis.at);
  const bool is_group = axis.kind == Axis::Kind::group;
  if (anchor == nullptr ||
      anchor->type != (is_group ? ParameterType::tensor_list : ParameterType::integer) ||
      anchor->optional) {
    fail("in the shape of {}, {} must be {} parameter", tensor.name, axis.at,
         is_group ? "a list" : "an int");
  }
  const auto is_free_group = [](const Axis& each) {
    return each.kind == Axis::Kind::group && each.at.empty();
  };
  if (tensor.axes.size() != 3 || !is_free_group(tensor.axes[0]) || !is_free_group(tensor.axes[2])) {
    fail("the shape of {} has an @, so must be like [*A, {}N@{}, *B]", tensor.name,
         is_group ? "*" : "", axis.at);
  }
}

}  // namespace

Names names_in_sizes(const Declaration& declaration) {
  Names names;
  for (const ShapedTensor& tensor : declaration.inputs) {
    for (const Axis& axis : tensor.axes) {
      if (axis.kind != Axis::Kind::formula) names.push_back(axis.size.symbol_name());
    }
  }
  for (const Parameter& parameter : declaration.parameters()) {
    using enum ParameterType;
    if (parameter.optional || parameter.type == integer || parameter.type == boolean ||
        parameter.type == tensor_list) {
      names.push_back(parameter.name);
    }
    if (parameter.type == integer_list && declaration.form == Declaration::Form::general) {
      names.insert(names.end(), {parameter.name, length_symbol(parameter.name)});
    }
  }
  for (const auto& [name, formula] : declaration.named_sizes) names.push_back(name);
  for (const auto& [name, values] : declaration.tunables) names.push_back(name);
  return names;
}

Expr read_size(Scanner& in, const std::optional<Names>& known) {
  return SizeParser(in, known).either();
}

std::vector<Axis> read_axes(Scanner& in, const std::optional<Names>& known) {
  std::vector<Axis> axes;
  in.items_until("]", [&] {
    check_room_for_axis(in, axes);
    axes.push_back(read_axis(in, known));
  });
  return axes;
}

ShapedTensor read_made_tensor(Scanner& in, Declaration& declaration) {
  ShapedTensor tensor{.type = std::string(in.word("a dtype or a type variable"))};
  const auto settles_it = [&](const ShapedTensor& input) {
    const Parameter& parameter = *declaration.parameter(input.name);
    return input.type == tensor.type && !parameter.optional;
  };
  const Parameter* named = declaration.parameter(tensor.type);
  const bool is_given = named != nullptr && named->type == ParameterType::dtype && !named->optional;
  if (!find_dtype(tensor.type) && !is_given &&
      (tensor.type == "Tensor" || std::ranges::none_of(declaration.inputs, settles_it))) {
    in.error(
        tensor.type +
        " is not a dtype, a required dtype parameter, or the type variable of a required input");
  }
  in.expect("[");
  in.items_until("]", [&] {
    check_room_for_axis(in, tensor.axes);
    tensor.axes.push_back(read_made_axis(in, declaration));
  });
  return tensor;
}

void check_input_shapes(const Declaration& declaration) {
  for (const ShapedTensor& tensor : declaration.inputs) {
    const auto anchored =
        std::ranges::find_if(tensor.axes, [](const Axis& axis) { return !axis.at.empty(); });
    if (anchored != tensor.axes.end()) {
      check_anchor(tensor, *anchored, declaration);
    } else if (tensor.fit != ShapedTensor::Fit::expand &&
               std::ranges::count(tensor.axes, Axis::Kind::group, &Axis::kind) > 1) {
      fail("the shape of {} has several groups, and no @ to say where they part", tensor.name);
    }
    for (const Axis& axis : tensor.axes) {
      const std::string& name = axis.size.symbol_name();
      const Parameter* same_name = declaration.parameter(name);
      if (same_name != nullptr && same_name->type != ParameterType::integer) {
        fail("{} names both a size and a parameter", name);
      }
      if (std::ranges::count(declaration.inputs, name, &ShapedTensor::type) != 0) {
        fail("{} names both a size and a type", name);
      }
      const Names known = names_in_sizes(declaration);
      static_cast<void>(axis.size.substituted([&](const std::string& used) {
        if (std::ranges::count(known, used) == 0) fail("{} is not a size of any input", used);
        return Expr::symbol(used);
      }));
    }
  }
}

}  // namespace kernary
