#include "compiler/frontend/overloads.h"

#include <algorithm>
#include <array>
#include <vector>

#include "cache/base/text.h"
#include "compiler/frontend/tokens.h"

namespace kernary {
namespace {

class FunctionFinder {
 public:
  void read(std::string_view source) {
    bool is_directive = false;
    bool is_pragma = false;
    while (!source.empty()) {
      const auto [text, is_blank] = first_token(source);
      source.remove_prefix(text.size());
      if (is_blank) continue;
      is_directive = text != "\n" && (is_directive || text == "#");
      is_pragma = is_directive && (is_pragma || text == "kernary");
      if (is_pragma) excluded_.emplace(text);
      if (!is_directive && text != "\n") add(text);
    }
  }

  WordSet found() && {
    std::erase_if(names_, [&](const std::string& name) { return excluded_.contains(name); });
    return std::move(names_);
  }

 private:
  void add(std::string_view token) {
    const bool follows_type = is_word_start(before_[1].front()) || before_[1] == ">" ||
                              before_[1] == "*" || before_[1] == "&";
    if (token == "(" && depth_ == 0 && follows_type && !is_value_ &&
        is_word_start(before_[0].front()))
      (is_template_ ? excluded_ : names_).emplace(before_[0]);
    if (token == "(" || token == "{") {
      // The braces of extern "C" open no scope.
      scopes_.push_back(before_[1] != "extern" || token == "(");
      depth_ += scopes_.back() ? 1 : 0;
    } else if ((token == ")" || token == "}") && !scopes_.empty()) {
      depth_ -= scopes_.back() ? 1 : 0;
      scopes_.pop_back();
    }
    if (depth_ == 0) {
      const bool ends = token == ";" || token == "}";
      is_template_ = !ends && (is_template_ || token == "template");
      is_value_ = !ends && (is_value_ || (token == "=" && !is_template_));
    }
    before_ = {token, before_[0]};
  }

  WordSet names_;
  WordSet excluded_;
  std::array<std::string_view, 2> before_ = {";", ";"};  ///< The nearest first.
  std::vector<bool> scopes_;
  int depth_ = 0;
  bool is_template_ = false;
  bool is_value_ = false;
};

}  // namespace

WordSet plain_functions_in(std::span<const std::string_view> files) {
  FunctionFinder finder;
  for (const std::string_view file : files) finder.read(file);
  return std::move(finder).found();
}

}  // namespace kernary
