#include "compiler/frontend/op_definition.h"

#include <algorithm>
#include <set>

#include "cache/base/hash.h"
#include "cache/base/scanner.h"
#include "cache/base/text.h"
#include "compiler/frontend/directives.h"
#include "compiler/frontend/embedded.h"
#include "compiler/frontend/graph_body.h"
#include "compiler/frontend/graph_link.h"
#include "compiler/frontend/python_file.h"
#include "compiler/frontend/string_choices.h"
#include "compiler/triton/compiler.h"

namespace kernary {
namespace {

/// The built-in that an embedded file holds: "add" for "ops/add.cpp". Empty for other files.
std::string_view built_in_name(const EmbeddedFile& file) {
  constexpr std::string_view folder = "ops/";
  if (!file.path.starts_with(folder) || !file.path.ends_with(".cpp")) return {};
  return file.path.substr(folder.size(), file.path.rfind('.') - folder.size());
}

bool has_include_guard(std::span<const Directive> directives) {
  if (directives.size() < 2) return false;
  Scanner first(directives[0].text);
  Scanner second(directives[1].text);
  return first.accept("ifndef") && second.accept("define") && first.rest() == second.rest();
}

/// A caller must know what is written and what comes back before it knows which overload binds.
void check_last_overload(std::span<const Declaration> declarations) {
  const auto effects = [](const Declaration& overload) {
    std::string text = fmt::format("{} {} {}", overload.has_result(), overload.returns_list(),
                                   overload.form == Declaration::Form::foreach);
    for (std::size_t i = 0; i < overload.schema.size(); ++i) {
      if (overload.schema[i].is_written) text += fmt::format(" {}{}", i, overload.schema[i].name);
    }
    return text;
  };
  const Declaration& last = declarations.back();
  const Declaration& first = *std::ranges::find(declarations, last.name, &Declaration::name);
  const bool has_graph =
      first.form == Declaration::Form::graph || last.form == Declaration::Form::graph;
  if (has_graph && &first != &last)
    fail("a graph has no overloads, but line {} also declares {}", first.line, last.name);
  if (effects(first) == effects(last)) return;
  fail(
      "the overloads of {} must write the same arguments, and all give one result, or a list, or "
      "none; "
      "line {} differs",
      last.name, first.line);
}

/// A recipe gives each tensor's place as the sum of the lengths before it, so grows with both.
void check_joined_terms(const Declaration& declaration, const Guard& guard) {
  const auto* dim = guard[declaration.joined].as<Number>();
  std::size_t tensors = 0;
  std::set<std::string_view> symbols;
  for_each_tensor(guard, [&](const std::string& name, const TensorPattern& tensor) {
    if (name == out_name) return;
    ++tensors;
    const std::int64_t rank = std::ssize(tensor.sizes);
    const std::int64_t at = dim->bits.value();
    if (at < -rank || at >= rank) return;
    for (const std::string& symbol : tensor.sizes[at < 0 ? at + rank : at].symbols())
      symbols.insert(symbol);
  });
  limits::joined_terms.check(tensors * symbols.size());
}

/// The second argument of the `__launch_bounds__` before the function's name, if that is a number.
/// An author's kernel is called from a generated one, which knows its own threads.
std::int64_t least_blocks_of(std::string_view source, std::string_view function) {
  constexpr std::string_view attribute = "__launch_bounds__";
  for (std::size_t at = source.find(attribute); at != std::string_view::npos;
       at = source.find(attribute)) {
    source.remove_prefix(at + attribute.size());
    const std::size_t close = source.find(')');
    if (close == std::string_view::npos) break;
    const std::string_view heading =
        trim(source.substr(close + 1, source.find('(', close) - close - 1));
    const auto bounds = split(source.substr(0, close), ',');
    if (bounds.size() > 1 && heading.substr(heading.find_last_of(" \n") + 1) == function)
      return parse_integer(trim(bounds[1])).value_or(0);
  }
  return 0;
}

Declaration as_foreach(Declaration overload) {
  overload.form = Declaration::Form::foreach;
  overload.name.insert(0, foreach_prefix);
  for (Parameter& parameter : overload.schema)
    parameter.may_be_list = parameter.type == ParameterType::tensor;
  overload.schema.back().type = ParameterType::tensor_list;
  overload.schema.back().may_be_list = false;
  return overload;
}

}  // namespace

std::vector<Declaration> declarations_in(const std::filesystem::path& path,
                                         std::string_view source) {
  std::vector<Declaration> declarations;
  const std::vector<Directive> directives =
      is_python(path) ? find_python_pragmas(source) : find_directives(source);
  int conditions = 0;
  for (const Directive& directive :
       std::span(directives).subspan(has_include_guard(directives) ? 1 : 0)) {
    Scanner in(directive.text);
    if (directive.text.starts_with("if")) ++conditions;
    if (directive.text.starts_with("endif")) --conditions;
    if (!in.accept("pragma") || !in.accept("kernary")) continue;
    try {
      limits::declarations.check(declarations.size() + 1);
      if (conditions > 0)
        fail("a declaration cannot be inside #if, because it is read without a compiler");
      declarations.push_back(
          parse_declaration(in.rest(), declarations.empty() ? nullptr : &declarations.back()));
      declarations.back().line = directive.line;
      if (declarations.back().launches_triton() != is_python(path))
        fail("triton(...) is the launch of a .py file, and of no other");
      check_last_overload(declarations);
    } catch (const Error& error) {
      fail("{}:{}: {}", path.string(), directive.line, error.what());
    }
    if (declarations.back().form == Declaration::Form::graph) {
      declarations.back().graph =
          std::make_shared<const GraphBody>(parse_graph_body(path, source, directive.end));
    }
  }
  return declarations;
}

std::vector<std::string_view> built_in_names() {
  std::vector<std::string_view> names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (const std::string_view name = built_in_name(file); !name.empty()) names.push_back(name);
  }
  return names;
}

OpDefinition::OpDefinition(std::vector<Declaration> overloads, bool built_in)
    : overloads_(std::move(overloads)), built_in_(built_in) {
  for (const Declaration& overload : overloads_) schemas_.push_back(overload.schema);
}

OpDefinition OpDefinition::from_source(const std::filesystem::path& path, std::string content,
                                       std::string_view name, bool built_in) {
  std::vector<Declaration> overloads = declarations_in(path, content);
  if (!built_in && !is_python(path)) check_compared_choices(path, content, overloads);
  std::erase_if(overloads, [&](const Declaration& overload) { return overload.name != name; });
  if (overloads.empty()) fail("{} no longer declares the op {}", path.string(), name);
  std::vector<std::string> folders;
  for (Declaration& overload : overloads) {
    for (Step& step : overload.steps) {
      const std::string function = step.function();
      step.least_blocks = least_blocks_of(content, function.substr(0, function.find('<')));
    }
    std::ranges::copy(overload.include_folders, std::back_inserter(folders));
  }
  OpDefinition op(std::move(overloads), built_in);
  if (is_python(path)) {
    std::vector<Sources::File> files = read_python_files(path, std::move(content));
    const auto triton = std::make_shared<TritonCompiler>(files, op.overloads_);
    for (Declaration& overload : op.overloads_) overload.triton = triton;
    op.sources_ = std::make_shared<Sources>(std::move(files), triton);
  } else {
    op.sources_ = std::make_shared<Sources>(path, std::move(content), folders);
  }
  if (!op.sources_->library_headers().empty() || is_python(path))
    op.with_libraries_ = {op.sources_};
  op.source_digest_ = op.sources_->digest();
  return op;
}

OpDefinition OpDefinition::from_file(const std::filesystem::path& path, std::string_view name) {
  return from_source(path, read_source(path), name, false);
}

std::optional<OpDefinition> OpDefinition::built_in(std::string_view name) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (!name.empty() && built_in_name(file) == name) {
      return from_source(fmt::format("{}{}", embedded_root, file.path), std::string(file.content),
                         name, true);
    }
  }
  return std::nullopt;
}

OpDefinition OpDefinition::from_bundle(const OpRecord& record) {
  std::vector<Declaration> overloads;
  for (const std::string_view line : split(record.declarations, '\n')) {
    Declaration overload = parse_declaration(line);
    // An op that `over_lists` made keeps the text of the elementwise one.
    const bool is_lifted = overload.form == Declaration::Form::elementwise &&
                           record.name == std::string(foreach_prefix) + overload.name;
    overloads.push_back(is_lifted ? as_foreach(std::move(overload)) : std::move(overload));
  }
  if (overloads.empty()) fail("a bundle has no declaration of {}", record.name);
  OpDefinition op(std::move(overloads), record.built_in);
  op.source_digest_ = record.source;
  // Its entries then miss on their source, as the built-in's own do.
  if (uses_outdated_built_in(op.overloads_.front()))
    op.source_digest_ = Hasher().add(record.source).digest();
  return op;
}

void OpDefinition::link(const FindCallee& find) {
  if (!overloads_.front().graph) return;
  source_digest_ = Hasher().add(source_digest_).add(link_graph(overloads_.front(), find)).digest();
  for (const auto& [name, callee] : overloads_.front().graph->callees)
    with_libraries_.insert(callee->with_libraries_.begin(), callee->with_libraries_.end());
}

std::optional<OpDefinition> OpDefinition::over_lists() const {
  std::vector<Declaration> lifted;
  for (const Declaration& overload : overloads_) {
    if (overload.form != Declaration::Form::elementwise || overload.returns_list() ||
        overload.indexed)
      return std::nullopt;
    lifted.push_back(as_foreach(overload));
  }
  OpDefinition op(std::move(lifted), built_in_);
  op.source_digest_ = source_digest_;
  op.sources_ = sources_;
  op.with_libraries_ = with_libraries_;
  return op;
}

Binding OpDefinition::bind(Guard given) const {
  Binding binding = kernary::bind(std::move(given), schemas_);
  const Declaration& overload = overloads_[binding.overload];
  if (!overload.joined.empty()) check_joined_terms(overload, binding.guard);
  return binding;
}

OpDefinition::PlannedCall OpDefinition::plan_call(Guard given) const {
  Binding binding = bind(std::move(given));
  Call call(std::move(binding.guard));
  Plan plan = make_plan(overloads_[binding.overload], call.guard());
  return {std::move(call), std::move(plan)};
}

std::int64_t OpDefinition::revision() const {
  return std::ranges::max_element(overloads_, {}, &Declaration::revision)->revision;
}

std::set<std::filesystem::path> OpDefinition::input_files() const {
  std::set<std::filesystem::path> files;
  std::set<const OpDefinition*> seen = {this};
  for (std::vector waiting = {this}; !waiting.empty();) {
    const OpDefinition& op = *waiting.back();
    waiting.pop_back();
    if (op.built_in_ || !op.sources_) continue;
    for (const Sources::File& file : op.sources_->files()) files.insert(file.real_path);
    const Declaration& declaration = op.overloads_.front();
    if (!declaration.graph) continue;
    if (!declaration.weights_file.empty()) files.insert(weights_path(declaration));
    for (const auto& [name, callee] : declaration.graph->callees) {
      if (seen.insert(callee.get()).second) waiting.push_back(callee.get());
    }
  }
  return files;
}

OpRecord OpDefinition::record() const {
  return {.name = name(),
          .built_in = built_in_,
          .source = source_digest_,
          .declarations = join(overloads_, "\n", [](const Declaration& d) { return d.text; })};
}

}  // namespace kernary
