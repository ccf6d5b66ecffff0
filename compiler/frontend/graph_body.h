#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "cache/guard/value.h"
#include "cache/recipe/expr.h"

// The text of a graph, parsed. docs/graphs.md has the grammar.

namespace kernary {

class OpDefinition;

/// An argument, or the right side of an assignment.
struct Term {
  struct Call {
    std::string function;
    std::vector<Term> arguments;
  };
  struct Items {
    std::vector<Term> items;
  };
  /// `list[2]`.
  struct Item {
    std::string list;
    std::size_t index;
  };

  /// An `Expr` is an integer formula, or a name of anything.
  std::variant<Value, Expr, Item, Items, Call> content;
  std::string keyword;  ///< Of a named argument.
};

struct Statement {
  std::size_t line;
  std::vector<std::string> targets;
  Term value;
};

struct GraphBody {
  std::filesystem::path file;
  std::vector<Statement> statements;
  /// The offsets of its two braces in the file's text.
  std::size_t open = 0;
  std::size_t close = 0;

  // Set once the graph is linked.
  std::map<std::string, std::shared_ptr<const OpDefinition>, std::less<>> callees;
  std::string weights_digest;
};

/// Whether a kernel file's directive, as it follows the `#`, declares a graph.
bool declares_graph(std::string_view directive);

/// Reads the braces that follow a declaration, which ends at that offset. A mistake is thrown with
/// the file and line.
GraphBody parse_graph_body(const std::filesystem::path& file, std::string_view source,
                           std::size_t offset);

/// Calls `visit(function, line)` for each call, the nested ones too.
void for_each_call(const GraphBody& body,
                   const std::function<void(const std::string&, std::size_t)>& visit);

/// Whether a graph's own function, such as a view, has this name. Those hide ops.
bool is_graph_function(std::string_view name);

}  // namespace kernary
