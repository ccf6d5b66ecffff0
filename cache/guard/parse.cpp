#include <algorithm>
#include <charconv>
#include <map>

#include "cache/base/text.h"
#include "cache/guard/notation.h"

namespace kernary {
namespace {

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
      in_.items_until("]", [&] {
        in_.check(limits::list_items, ++list_items_);
        list.push_back(value(true));
      });
      return list;
    }
    if (in_.peek() == '"' || in_.peek() == '\'') return quoted_value();
    const Scanner start = in_;
    const std::string_view token = bare_token();
    if (token.ends_with(file_suffix)) return file_tensor(std::string(token));
    if (in_.accept("[")) return tensor(start, located(start, [&] { return parse_dtype(token); }));
    return located(start, [&] { return plain_value(token); });
  }

 private:
  Value quoted_value() {
    const std::string_view before = in_.rest();
    std::string text = in_.quoted();
    // As it was written, so that an escape can keep a string from being taken for a path.
    std::string_view written = trim(before.substr(0, before.size() - in_.rest().size()));
    written.remove_suffix(1);
    return written.ends_with(file_suffix) ? Value(file_tensor(std::move(text))) : Value(text);
  }

  /// A number, a word or a path, of which only a path can have more than ASCII.
  std::string_view bare_token() {
    const std::string_view rest = in_.rest();
    std::size_t length = 0;
    for (; length < rest.size(); ++length) {
      const char next = rest[length];
      if (is_word_part(next)) continue;
      if (next == '\0' || std::string_view(",()[]{}@").find(next) != std::string_view::npos ||
          blank_length(rest.substr(length)) != 0) {
        break;
      }
    }
    in_.check(limits::string_bytes, length);
    const std::string_view token = rest.substr(0, length);
    const std::size_t usable = token.ends_with(file_suffix)
                                   ? length
                                   : std::ranges::find_if_not(token, is_graphic) - token.begin();
    in_.skip(usable);
    if (usable == 0 || usable != length) in_.expected("a value");
    return token;
  }

  static Value plain_value(std::string_view token) {
    if (token == "*") fail("to accept any number, write its kind: int, float or bool");
    if (token == "none" || token == "None") return None{};
    if (token == "true" || token == "True") return Number::of(true);
    if (token == "false" || token == "False") return Number::of(false);
    if (is_word_start(token.front()) && token != "inf" && token != "nan") {
      return Word{std::string(token)};
    }
    const char* first =
        token.begin() + (token.starts_with('+') && !token.starts_with("+-") ? 1 : 0);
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
    in_.items_until("]", [&] { add_dimension(tensor.sizes, size()); });
    tensor.strides = located(start, [&] { return contiguous_strides(tensor.sizes); });
    read_device(tensor);
    read_attributes(tensor);
    // Taking every symbol as 1 finds sizes that always overflow.
    located(start, [&] { return meta_of(tensor); });
    return tensor;
  }

  void add_dimension(std::vector<Product>& dimensions, Product next) const {
    if (dimensions.size() == max_rank) {
      in_.error(fmt::format("the tensor has too many dimensions: the limit is {}", max_rank));
    }
    dimensions.push_back(std::move(next));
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
    for (std::size_t count = 2; in_.accept("*"); ++count) {
      in_.check(limits::factors, count);
      stride = stride * factor("a number or a symbol");
    }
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
    in_.items_until("]", [&] { add_dimension(tensor.strides, stride()); });
    if (tensor.strides.size() != tensor.sizes.size()) {
      in_.error(fmt::format("the tensor's rank is {0}, so it needs {0} stride{1}, not {2}",
                            tensor.sizes.size(), tensor.sizes.size() == 1 ? "" : "s",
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
  std::size_t list_items_ = 0;
};

/// Reads the comparisons that follow `where`.
class ConstraintParser {
 public:
  explicit ConstraintParser(Scanner& scanner) : in_(scanner) {}

  std::vector<Constraint> all() {
    do {
      read_one();
    } while (in_.accept(","));
    std::vector<Constraint> sorted;
    sorted.reserve(constraints_.size());
    for (auto& [symbol, constraint] : constraints_) sorted.push_back(std::move(constraint));
    return sorted;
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
    Constraint& constraint = constraints_[name];
    constraint.symbol = name;
    in_.check(limits::constrained_symbols, constraints_.size());
    return constraint;
  }

  Scanner& in_;
  std::map<std::string_view, Constraint> constraints_;
};

/// Consumes "name=" if that is next.
std::string argument_name(Scanner& in) {
  if (!is_word_start(in.peek())) return {};
  Scanner ahead = in;
  ahead.skip(std::ranges::find_if_not(in.rest(), is_word_part) - in.rest().begin());
  if (ahead.peek() != '=') return {};
  std::string name(in.word("a name"));
  in.expect("=");
  return name;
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
    in.check(limits::arguments, guard.arguments.size() + 1);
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
    const std::size_t end = std::min(text.find('\n'), text.size());
    limits::line_bytes.check(end);
    if (const auto line = without_comment(text.substr(0, end)); !line.empty()) {
      limits::calls.check(lines.size() + 1);
      lines.push_back({number, line});
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

}  // namespace kernary
