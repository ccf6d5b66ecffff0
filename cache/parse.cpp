#include <algorithm>
#include <charconv>
#include <limits>

#include "cache/notation.h"
#include "cache/text.h"

namespace kernary {
namespace {

constexpr std::string_view file_suffix = ".npy";

/// Runs `read`, and adds the place where it started to any error.
template <class Read>
auto located(Scanner start, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    start.rest();
    start.error(error.what());
  }
}

class ValueParser {
 public:
  explicit ValueParser(Scanner& scanner) : in_(scanner) {}

  Value value(bool in_list = false) {
    if (in_.peek() == '[') {
      if (in_list) in_.error("a list cannot hold a list");
      in_.skip(1);
      List list;
      in_.items_until("]", [&] { list.push_back(value(true)); });
      return list;
    }
    if (in_.peek() == '"' || in_.peek() == '\'') {
      std::string text = in_.quoted();
      return text.ends_with(file_suffix) ? Value(file_tensor(std::move(text))) : Value(text);
    }
    const Scanner start = in_;
    const std::string_view token =
        in_.rest().substr(0, in_.rest().find_first_of(",()[]{}@ \t\r\n"));
    if (token.empty()) in_.expected("a value");
    in_.skip(token.size());
    if (token.ends_with(file_suffix)) return file_tensor(std::string(token));
    if (in_.accept("[")) return tensor(start, located(start, [&] { return parse_dtype(token); }));
    return located(start, [&] { return plain_value(token); });
  }

 private:
  static Value plain_value(std::string_view token) {
    if (token == "*") fail("to accept any number, write its kind: int, float or bool");
    if (token == "none" || token == "None") return None{};
    if (token == "true" || token == "True") return Number::of(true);
    if (token == "false" || token == "False") return Number::of(false);
    if (is_word_start(token.front()) && token != "inf" && token != "nan") {
      return Word{std::string(token)};
    }
    const char* first = token.begin() + (token.front() == '+' ? 1 : 0);
    std::int64_t integer = 0;
    if (const auto [end, error] = std::from_chars(first, token.end(), integer);
        end == token.end()) {
      if (error == std::errc()) return Number::of(integer);
      if (error == std::errc::result_out_of_range) fail("the integer {} overflows 64 bits", token);
    }
    double real = 0;
    const auto [end, error] = std::from_chars(first, token.end(), real);
    if (error == std::errc::result_out_of_range) fail("{} is out of the range of a float", token);
    if (error != std::errc() || end != token.end()) {
      fail("'{}' is not a number, a word or the path of a .npy file", token);
    }
    return Number::of(real);
  }

  TensorPattern file_tensor(std::string path) {
    TensorPattern tensor;
    tensor.file = std::move(path);
    read_device(tensor);
    read_attributes(tensor);
    return tensor;
  }

  TensorPattern tensor(const Scanner& start, DType dtype) {
    TensorPattern tensor;
    tensor.dtype = dtype;
    in_.items_until("]", [&] { tensor.sizes.push_back(size()); });
    tensor.strides = located(start, [&] { return contiguous_strides(tensor.sizes); });
    read_device(tensor);
    read_attributes(tensor);
    // Taking every symbol as 1 checks the rank, and finds sizes that always overflow.
    located(start, [&] { return meta_of(tensor); });
    return tensor;
  }

  Product size() {
    if (in_.accept("*")) return Product::symbol(wildcard_name(wildcards_++));
    if (in_.peek() == '-') in_.error("a size cannot be negative");
    if (in_.accept("None")) in_.error("to accept any size, write * or a name");
    Product size = factor("a size");
    if (in_.peek() == '*') in_.error("a size is one number or symbol; ask for N%2==0, not 2*N");
    return size;
  }

  Product stride() {
    if (in_.accept("*")) return Product::symbol(wildcard_name(wildcards_++));
    Product stride = factor("a stride");
    while (in_.accept("*")) stride = stride * factor("a number or a symbol");
    return stride;
  }

  Product factor(std::string_view what) {
    if (is_digit(in_.peek()) || in_.peek() == '-') return in_.integer();
    return Product::symbol(std::string(in_.word(what)));
  }

  void read_device(TensorPattern& tensor) {
    if (!in_.accept("@")) return;
    const Scanner start = in_;
    std::string name(in_.word("a device"));
    if (in_.accept(":")) name += ":" + std::to_string(in_.integer());
    const Device device = located(start, [&] { return parse_device(name); });
    tensor.device_type = device.type;
    tensor.device_index = name == "cuda" ? std::nullopt : std::optional(device.index);
    tensor.keys = DispatchKeySet::default_for(device.type);
  }

  void read_attributes(TensorPattern& tensor) {
    if (!in_.accept("{")) return;
    std::vector<std::string_view> seen;
    in_.items_until("}", [&] {
      const Scanner start = in_;
      const std::string_view name = in_.word("strides, keys or requires_grad");
      if (std::ranges::count(seen, name) != 0) start.error(fmt::format("{} is given twice", name));
      seen.push_back(name);
      if (name == "strides") {
        read_strides(tensor);
      } else if (name == "keys") {
        tensor.keys = keys();
      } else if (name == "requires_grad") {
        tensor.requires_grad = requires_grad();
      } else {
        start.error(fmt::format("unknown tensor attribute '{}'{}", name,
                                suggestion(name, {"strides", "keys", "requires_grad"})));
      }
    });
  }

  void read_strides(TensorPattern& tensor) {
    if (!tensor.file.empty()) in_.error("a .npy file has its own strides");
    in_.expect("=");
    if (in_.accept("*")) {
      for (Product& each : tensor.strides) each = Product::symbol(wildcard_name(wildcards_++));
      return;
    }
    in_.expect("[");
    tensor.strides.clear();
    in_.items_until("]", [&] { tensor.strides.push_back(stride()); });
    if (tensor.strides.size() != tensor.sizes.size()) {
      in_.error(fmt::format("the tensor has {} sizes but {} strides", tensor.sizes.size(),
                            tensor.strides.size()));
    }
  }

  std::optional<DispatchKeySet> keys() {
    in_.expect("=");
    if (in_.accept("*")) return std::nullopt;
    in_.expect("[");
    DispatchKeySet keys;
    in_.items_until("]", [&] {
      const Scanner start = in_;
      const std::string_view name = in_.word("a dispatch key");
      keys = keys | located(start, [&] { return parse_dispatch_keys(name); });
    });
    return keys;
  }

  std::optional<bool> requires_grad() {
    if (!in_.accept("=") || in_.accept("true") || in_.accept("True")) return true;
    if (in_.accept("false") || in_.accept("False")) return false;
    if (!in_.accept("*")) in_.expected("true, false or *");
    return std::nullopt;
  }

  Scanner& in_;
  std::size_t wildcards_ = 0;
};

/// Reads the comparisons that follow `where`.
class ConstraintParser {
 public:
  explicit ConstraintParser(Scanner& scanner) : in_(scanner) {}

  std::vector<Constraint> all() {
    do {
      read_one();
    } while (in_.accept(","));
    std::ranges::sort(constraints_, {}, &Constraint::symbol);
    return std::move(constraints_);
  }

 private:
  void read_one() {
    if (!is_word_start(in_.peek())) {
      const std::int64_t bound = in_.integer();
      const std::string_view relation = expect_relation();
      Constraint& constraint = symbol();
      limit(constraint, relation, bound, true);
      if (in_.peek() == '<' || in_.peek() == '>') read_limit(constraint);
      return;
    }
    const Scanner start = in_;
    Constraint& constraint = symbol();
    if (!in_.accept("%")) return read_limit(constraint);
    const std::int64_t divisor = in_.integer();
    in_.expect("==");
    const std::int64_t rest = in_.integer();
    located(start, [&] { constraint.require_remainder(divisor, rest); });
  }

  void read_limit(Constraint& constraint) {
    const std::string_view relation = expect_relation();
    if (is_word_start(in_.peek())) in_.error("a symbol can only be compared with a number");
    limit(constraint, relation, in_.integer(), false);
  }

  void limit(Constraint& constraint, std::string_view relation, std::int64_t bound, bool flipped) {
    const bool equal = relation == "==";
    const bool upper = relation.starts_with('<') != flipped;
    if (relation.size() == 1 && __builtin_add_overflow(bound, upper ? -1 : 1, &bound)) {
      in_.error("no integer is beyond this bound");
    }
    if (equal || upper) constraint.max = std::min(constraint.max, bound);
    if (equal || !upper) constraint.min = std::max(constraint.min, bound);
  }

  std::string_view expect_relation() {
    for (const std::string_view relation : {"<=", ">=", "==", "<", ">"}) {
      if (in_.accept(relation)) return relation;
    }
    in_.expected("one of <= < == > >= %");
  }

  Constraint& symbol() {
    const std::string_view name = in_.word("a symbol");
    const auto found = std::ranges::find(constraints_, name, &Constraint::symbol);
    if (found != constraints_.end()) return *found;
    return constraints_.emplace_back(Constraint{.symbol = std::string(name)});
  }

  Scanner& in_;
  std::vector<Constraint> constraints_;
};

/// Consumes "name=" if that is next.
std::string argument_name(Scanner& in) {
  if (!is_word_start(in.peek())) return {};
  Scanner ahead = in;
  const std::string_view name = ahead.word("a name");
  if (!ahead.accept("=")) return {};
  in = ahead;
  return std::string(name);
}

std::string_view without_comment(std::string_view line) {
  char quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (quote == 0 && line[i] == '#') return trim(line.substr(0, i));
    if (quote != 0 && line[i] == '\\') {
      ++i;
    } else if (line[i] == quote) {
      quote = 0;
    } else if (quote == 0 && (line[i] == '"' || line[i] == '\'')) {
      quote = line[i];
    }
  }
  return trim(line);
}

}  // namespace

Value parse_value(Scanner& scanner) { return ValueParser(scanner).value(); }

Guard parse_guard(std::string_view text) {
  Scanner in(text);
  ValueParser values(in);
  Guard guard;
  guard.op = in.word("the name of an op");
  in.expect("(");
  in.items_until(")", [&] {
    std::string name = argument_name(in);
    const bool positional = name.empty();
    if (positional && !guard.arguments.empty() && !guard.arguments.back().positional) {
      in.error("a positional argument cannot follow a named one");
    }
    guard.arguments.push_back({std::move(name), values.value(), positional});
  });
  if (in.accept("where")) guard.constraints = ConstraintParser(in).all();
  if (!in.at_end())
    in.expected(guard.constraints.empty() ? "'where' or the end" : "',' or the end");
  return guard;
}

std::vector<Line> lines_of(std::string_view text) {
  std::vector<Line> lines;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    if (const auto line = without_comment(text.substr(0, end)); !line.empty()) {
      lines.push_back({number, line});
    }
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
  }
  return lines;
}

}  // namespace kernary
