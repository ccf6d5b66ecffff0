#include "cache/guard/match.h"

#include <algorithm>

#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "cache/types/key_rules.h"

namespace kernary {
namespace {

/// One comparison of a guard with a call. Builds no text unless it has somewhere to put it.
class Matcher {
 public:
  Matcher(const Guard& guard, KeyAdjustment keys, std::vector<Difference>* report)
      : guard_(guard), keys_(keys), report_(report) {}

  std::optional<Symbols> run(const Guard& call) {
    if (guard_.op != call.op) {
      differ({}, Field::op, [&] { return Texts{guard_.op, call.op}; });
      return std::nullopt;
    }
    pairs_.reserve(guard_.arguments.size());
    compare_arguments(call);
    // Strides come last, because they may use the size of any argument.
    for (const TensorPair& pair : pairs_) compare_strides(pair);
    if (!matched_) return std::nullopt;
    if (has_ignored_strides_) bind_unseen_strides();
    return std::move(symbols_);
  }

 private:
  struct Place {
    std::string_view argument;
    std::optional<std::size_t> item;
  };
  struct TensorPair {
    Place place;
    const TensorPattern* expected;
    const TensorPattern* actual;
    bool sizes_match;
  };
  using Texts = std::pair<std::string, std::string>;

  template <class Describe>
  void differ(Place place, Field field, Describe describe) {
    matched_ = false;
    if (report_ == nullptr) return;
    auto [expected, actual] = describe();
    report_->push_back(
        {place.item ? item_name(place.argument, *place.item) : std::string(place.argument), field,
         std::move(expected), std::move(actual)});
  }

  void compare_arguments(const Guard& call) {
    if (std::ranges::equal(guard_.arguments, call.arguments, {}, &NamedValue::name,
                           &NamedValue::name)) {
      for (std::size_t i = 0; const NamedValue& argument : guard_.arguments) {
        compare({argument.name, {}}, argument.value, call.arguments[i++].value);
      }
      return;
    }
    for (const NamedValue& argument : guard_.arguments) {
      compare({argument.name, {}}, argument.value, call[argument.name]);
    }
    for (const NamedValue& argument : call.arguments) {
      if (std::ranges::count(guard_.arguments, argument.name, &NamedValue::name) == 0) {
        compare({argument.name, {}}, None{}, argument.value);
      }
    }
  }

  void compare(Place place, const Value& expected, const Value& actual) {
    if (expected.is<TensorPattern>() && actual.is<TensorPattern>()) {
      return compare_tensors(place, *expected.as<TensorPattern>(), *actual.as<TensorPattern>());
    }
    const auto* items = expected.as<List>();
    const auto* given = actual.as<List>();
    if (items != nullptr && given != nullptr && items->size() == given->size() && !items->empty() &&
        !items->front().is<Number>()) {
      for (std::size_t i = 0; i < items->size(); ++i) {
        compare({place.argument, i}, (*items)[i], (*given)[i]);
      }
      return;
    }
    const auto* number = actual.as<Number>();
    if (expected == actual || (number != nullptr && expected == Value(Number::any(number->kind)))) {
      return;
    }
    differ(place, Field::value, [&] { return Texts{to_string(expected), to_string(actual)}; });
  }

  void compare_tensors(Place place, const TensorPattern& expected, const TensorPattern& actual) {
    if (expected.dtype != actual.dtype) {
      differ(place, Field::dtype,
             [&] { return Texts{to_string(expected.dtype), to_string(actual.dtype)}; });
    }
    compare_devices(place, expected, actual);
    compare_keys(place, expected, actual);
    if (expected.sizes.size() == actual.sizes.size()) {
      pairs_.push_back({place, &expected, &actual, compare_sizes(place, expected, actual)});
    } else {
      differ(place, Field::rank, [&] {
        return Texts{std::to_string(expected.sizes.size()), std::to_string(actual.sizes.size())};
      });
    }
    if (expected.requires_grad && expected.requires_grad != actual.requires_grad) {
      differ(place, Field::requires_grad, [&] {
        return *expected.requires_grad ? Texts{"true", "false"} : Texts{"false", "true"};
      });
    }
  }

  void compare_devices(Place place, const TensorPattern& expected, const TensorPattern& actual) {
    const bool same_type = expected.device_type == actual.device_type;
    if (same_type && !expected.device_index && !cuda_index_) cuda_index_ = actual.device_index;
    const auto index = expected.device_index ? expected.device_index : cuda_index_;
    if (same_type && index == actual.device_index) return;
    differ(place, Field::device, [&] {
      TensorPattern wanted = expected;
      wanted.device_index = index;
      return Texts{device_text(wanted), device_text(actual)};
    });
  }

  void compare_keys(Place place, const TensorPattern& expected, const TensorPattern& actual) {
    const auto adjusted = [&](DispatchKeySet keys) {
      return (keys | keys_.included) - keys_.excluded;
    };
    const DispatchKeySet given = adjusted(actual.keys.value_or(DispatchKeySet()));
    if (expected.keys ? adjusted(*expected.keys) == given
                      : holds_plain_values(given, actual.device_type)) {
      return;
    }
    differ(place, Field::keys, [&] {
      return Texts{expected.keys ? to_string(adjusted(*expected.keys)) : "* (plain dense values)",
                   to_string(given)};
    });
  }

  bool compare_sizes(Place place, const TensorPattern& expected, const TensorPattern& actual) {
    bool equal = true;
    for (std::size_t dim = 0; dim < expected.sizes.size(); ++dim) {
      equal &= solve(place, "sizes", dim, expected.sizes[dim], actual.sizes[dim].factor());
    }
    if (!equal) {
      differ(place, Field::sizes,
             [&] { return Texts{with_values(expected.sizes), to_string(actual.sizes)}; });
    }
    return equal;
  }

  void compare_strides(const TensorPair& pair) {
    const TensorPattern& expected = *pair.expected;
    const TensorPattern& actual = *pair.actual;
    const bool lenient = !symbols_.empty() || has_symbols(guard_);
    const auto has_size = [&](std::int64_t size) {
      return std::ranges::count(actual.sizes, size, &Product::factor) != 0;
    };
    has_ignored_strides_ |= lenient && (has_size(0) || has_size(1));
    if (lenient && (!pair.sizes_match || has_size(0))) return;
    bool equal = true;
    for (std::size_t dim = 0; dim < expected.strides.size(); ++dim) {
      if (lenient && actual.sizes[dim].factor() == 1) continue;
      equal &=
          solve(pair.place, "strides", dim, expected.strides[dim], actual.strides[dim].factor());
    }
    if (!equal) {
      differ(pair.place, Field::strides,
             [&] { return Texts{with_values(expected.strides), to_string(actual.strides)}; });
    }
  }

  /// Whether the product can equal the value. Binds its one new symbol, if it has one.
  bool solve(Place place, std::string_view what, std::size_t dim, const Product& product,
             std::int64_t value) {
    std::int64_t known = product.factor();
    const std::string* unknown = nullptr;
    for (const std::string& symbol : product.symbols()) {
      if (const std::int64_t* bound = symbols_.find(symbol)) {
        if (__builtin_mul_overflow(known, *bound, &known)) return false;
      } else {
        unknown = &symbol;
      }
    }
    has_ignored_strides_ |= known == 0;
    if (unknown == nullptr || known == 0) return known == value;
    if (known != 1 && (value == Constraint::no_min || value % known != 0)) return false;
    const std::int64_t solution = known == 1 ? value : value / known;
    symbols_.set(*unknown, solution);
    const Constraint* constraint = guard_.constraint_on(*unknown);
    if (constraint != nullptr && !constraint->accepts(solution)) {
      differ(place, Field::constraint, [&] {
        return Texts{constraint->broken_by(solution),
                     fmt::format("{}[{}] is {}", what, dim, value)};
      });
    }
    return true;
  }

  /// A symbol that stands only in ignored strides addresses nothing, so any value will do.
  void bind_unseen_strides() {
    for (const TensorPair& pair : pairs_) {
      for (const Product& stride : pair.expected->strides) {
        for (const std::string& symbol : stride.symbols()) {
          if (symbols_.find(symbol) == nullptr) symbols_.set(symbol, 0);
        }
      }
    }
  }

  /// "[B,768]", or "[B,768] with B=3" once the symbols have values.
  [[nodiscard]] std::string with_values(const std::vector<Product>& products) const {
    std::vector<std::string> values;
    for (const Product& product : products) {
      for (const std::string& symbol : product.symbols()) {
        const std::int64_t* value = symbols_.find(symbol);
        if (value == nullptr || is_wildcard(symbol)) continue;
        const std::string text = fmt::format("{}={}", symbol, *value);
        if (std::ranges::count(values, text) == 0) values.push_back(text);
      }
    }
    return values.empty() ? to_string(products)
                          : fmt::format("{} with {}", to_string(products), fmt::join(values, ", "));
  }

  const Guard& guard_;
  KeyAdjustment keys_;
  std::vector<Difference>* report_;
  bool matched_ = true;
  bool has_ignored_strides_ = false;
  Symbols symbols_;
  std::vector<TensorPair> pairs_;
  std::optional<std::int16_t> cuda_index_;
};

}  // namespace

std::optional<Symbols> match(const Guard& guard, const Call& call, KeyAdjustment keys) {
  return Matcher(guard, keys, nullptr).run(call.guard());
}

std::vector<Difference> differences(const Guard& guard, const Call& call, KeyAdjustment keys) {
  std::vector<Difference> report;
  Matcher(guard, keys, &report).run(call.guard());
  return report;
}

}  // namespace kernary
