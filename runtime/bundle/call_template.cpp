#include "runtime/bundle/call_template.h"

#include <algorithm>

#include "cache/base/limits.h"
#include "cache/base/text.h"

namespace kernary {
namespace {

/// Follows the tokens of a call, to tell where a word would be read as a symbol: in a tensor's
/// sizes or strides, or after `where`.
class SymbolPositions {
 public:
  void pass(std::string_view token) {
    if (token == "[") in_shape_ = follows_word_ || in_attributes_;
    if (token == "]") in_shape_ = false;
    if (token == "{" || token == "}") in_attributes_ = token == "{";
    if (token == "(" || token == ")") after_arguments_ = token == ")";
    if (is_graphic(token.front())) {
      follows_word_ = is_word_part(token.front());
    }
  }
  [[nodiscard]] bool is_at_one() const { return in_shape_ || after_arguments_; }

 private:
  bool follows_word_ = false;
  bool in_shape_ = false;
  bool in_attributes_ = false;
  bool after_arguments_ = false;
};

}  // namespace

CallTemplate::CallTemplate(std::string_view text, std::vector<Variable> variables)
    : variables_(std::move(variables)) {
  limits::line_bytes.check(text.size());
  SymbolPositions symbols;
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t length = std::ranges::find_if_not(rest, is_word_part) - rest.begin();
    const std::string_view token = rest.substr(0, std::max<std::size_t>(length, 1));
    const auto variable = std::ranges::find(variables_, token, &Variable::name);
    if (length == 0 || variable == variables_.end()) {
      fixed_ += token;
    } else if (!variable->literal.empty() && symbols.is_at_one()) {
      fail("'for' gives {} the value {}, where {} needs a size. For any size, write \"*\".", token,
           variable->literal, text);
    } else {
      gaps_.push_back({fixed_.size(), static_cast<std::size_t>(variable - variables_.begin())});
    }
    symbols.pass(token);
    rest.remove_prefix(token.size());
  }
  for (std::size_t i = 0; i < variables_.size(); ++i) {
    const auto& [name, values, literal] = variables_[i];
    if (values.empty()) fail("'for' needs a list of values for {}", name);
    if (std::ranges::find(gaps_, i, &Gap::variable) == gaps_.end()) {
      fail("'for' gives values to {}, which is not a word in {}", name, text);
    }
    limits::calls.check(count_ *= values.size());
  }
  measure();
}

void CallTemplate::measure() {
  std::vector<std::size_t> bytes_per_gap;
  for (const auto& [name, values, literal] : variables_) {
    std::size_t sum = 0;
    for (const std::string& value : values) sum += value.size();
    bytes_per_gap.push_back(sum * (count_ / values.size()));
  }
  bytes_ = fixed_.size() * count_;
  // An empty value still takes time, so a gap counts as a byte at least.
  for (const Gap& gap : gaps_) {
    limits::file_bytes.check(bytes_ += std::max(bytes_per_gap[gap.variable], count_));
  }
}

std::string CallTemplate::call(std::size_t number) const {
  std::vector<std::string_view> chosen;
  chosen.reserve(variables_.size());
  for (const auto& [name, values, literal] : variables_) {
    chosen.emplace_back(values[number % values.size()]);
    number /= values.size();
  }
  std::string text;
  std::size_t copied = 0;
  for (const auto& [at, variable] : gaps_) {
    text.append(fixed_, copied, at - copied) += chosen[variable];
    copied = at;
  }
  return text.append(fixed_, copied);
}

}  // namespace kernary
