#include "compiler/frontend/graph_body.h"

#include <algorithm>
#include <array>
#include <optional>

#include "cache/base/scanner.h"
#include "cache/base/text.h"
#include "cache/guard/notation.h"
#include "compiler/frontend/shapes.h"
#include "compiler/frontend/tokens.h"

namespace kernary {
namespace {

class StatementParser {
 public:
  explicit StatementParser(std::string_view text) : in_(text) {}

  Statement parse(std::size_t line) && {
    Statement statement{line, read_targets(), read_term()};
    if (statement.targets.empty() && !std::holds_alternative<Term::Call>(statement.value.content)) {
      in_.error("a line must be a call, or assign to a name");
    }
    if (!in_.at_end()) in_.expected("the end of the line");
    return statement;
  }

 private:
  std::vector<std::string> read_targets() {
    Scanner ahead = in_;
    std::vector<std::string> names;
    do {
      names.emplace_back(ahead.word("a name"));
    } while (ahead.accept(","));
    if (!ahead.accept("=")) return {};
    in_ = ahead;
    return names;
  }

  Term read_argument() {
    Scanner ahead = in_;
    const std::string name(is_word_start(ahead.peek()) ? ahead.word("a name") : "");
    if (name.empty() || ahead.accept("==") || !ahead.accept("=")) return read_term();
    in_ = ahead;
    Term term = read_term();
    term.keyword = name;
    return term;
  }

  Term read_term() {
    in_.check(limits::nesting, depth_++);
    Term term = read_nested();
    --depth_;
    return term;
  }

  Term read_nested() {
    if (in_.accept("[")) {
      Term::Items list;
      in_.items_until("]", [&] { list.items.push_back(read_term()); });
      return {std::move(list)};
    }
    if (in_.peek() == '"' || in_.peek() == '\'') return {Value(in_.quoted())};
    if (starts_literal()) return {parse_value(in_)};
    Scanner ahead = in_;
    const std::string name(is_word_start(ahead.peek()) ? ahead.word("a name") : "");
    if (!name.empty() && ahead.accept("[")) {
      in_ = ahead;
      if (!is_digit(in_.peek())) in_.expected("an index");
      const auto index = static_cast<std::size_t>(in_.integer());
      in_.expect("]");
      return {Term::Item{name, index}};
    }
    if (name.empty() || is_size_function(name) || !ahead.accept("(")) {
      return {read_size(in_, std::nullopt)};
    }
    in_ = ahead;
    return {read_arguments(name)};
  }

  Term::Call read_arguments(const std::string& function) {
    Term::Call call{function, {}};
    in_.items_until(")", [&] {
      in_.check(limits::arguments, call.arguments.size() + 1);
      Term argument = read_argument();
      if (argument.keyword.empty() && !call.arguments.empty() &&
          !call.arguments.back().keyword.empty()) {
        in_.error("a positional argument cannot follow a named one");
      }
      call.arguments.push_back(std::move(argument));
    });
    return call;
  }

  /// A float, a bool or none. An integer may be the start of a formula.
  bool starts_literal() {
    Scanner ahead = in_;
    ahead.accept("-");
    for (const char* word : {"none", "None", "true", "True", "false", "False", "inf", "nan"}) {
      if (ahead.accept(word)) return true;
    }
    const std::string_view rest = ahead.rest();
    const std::size_t digits = std::ranges::find_if_not(rest, is_digit) - rest.begin();
    return rest.substr(digits).starts_with('.') ||
           (digits != 0 && rest.substr(digits).find_first_of("eE") == 0);
  }

  Scanner in_;
  std::size_t depth_ = 0;
};

/// Reads a line without its comments, and the next ones too while a bracket is open.
std::string read_logical_line(std::string_view source, std::size_t& at, std::size_t& line) {
  std::string text;
  for (std::int64_t depth = 0; at < source.size();) {
    const auto [token, is_blank] = first_token(source.substr(at));
    at += token.size();
    line += std::ranges::count(token, '\n');
    if (token == "\n" && depth <= 0) break;
    if (token == "(" || token == "[") ++depth;
    if (token == ")" || token == "]") --depth;
    text += is_blank || token == "\n" ? " " : token;
  }
  return std::string(trim(text));
}

void visit_calls(const Term& term, const std::function<void(const std::string&)>& visit) {
  if (const auto* list = std::get_if<Term::Items>(&term.content)) {
    for (const Term& item : list->items) visit_calls(item, visit);
  } else if (const auto* call = std::get_if<Term::Call>(&term.content)) {
    visit(call->function);
    for (const Term& argument : call->arguments) visit_calls(argument, visit);
  }
}

}  // namespace

bool declares_graph(std::string_view directive) {
  Scanner in(directive);
  return in.accept("pragma") && in.accept("kernary") && in.accept("graph");
}

GraphBody parse_graph_body(const std::filesystem::path& file, std::string_view source,
                           std::size_t offset) {
  GraphBody body{.file = file};
  std::size_t next_line = 1 + std::ranges::count(source.substr(0, offset), '\n');
  const std::size_t declared_at = next_line;
  while (offset < source.size()) {
    const std::size_t start = offset;
    const std::size_t line = next_line;
    const std::string text = read_logical_line(source, offset, next_line);
    if (text.empty()) continue;
    try {
      if (body.open == 0) {
        if (text != "{")
          fail("a graph's body must follow its declaration, after a line with just {{");
        body.open = source.find('{', start);
      } else if (text == "}") {
        body.close = source.find('}', start);
        return body;
      } else {
        limits::graph_calls.check(body.statements.size() + 1);
        body.statements.push_back(StatementParser(text).parse(line));
      }
    } catch (const Error& error) {
      fail("{}:{}: {}", file.string(), line, error.what());
    }
  }
  fail("{}:{}: the graph's body must be between a line with just {{ and a line with just }}",
       file.string(), declared_at);
}

void for_each_call(const GraphBody& body,
                   const std::function<void(const std::string&, std::size_t)>& visit) {
  for (const Statement& statement : body.statements) {
    visit_calls(statement.value, [&](const std::string& name) { visit(name, statement.line); });
  }
}

bool is_graph_function(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>(
      {"check", "contiguous", "expand", "narrow", "permute", "reshape", "select", "size", "slice",
       "squeeze", "transpose", "unsqueeze", "weight"});
  return std::ranges::count(names, name) != 0;
}

}  // namespace kernary
