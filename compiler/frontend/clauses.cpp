#include "compiler/frontend/clauses.h"

#include <algorithm>

#include "cache/base/text.h"
#include "compiler/frontend/library_headers.h"
#include "compiler/frontend/shapes.h"
#include "compiler/frontend/tokens.h"

namespace kernary {
namespace {

using Form = Declaration::Form;

constexpr unsigned bit(Form form) { return 1U << static_cast<unsigned>(form); }
constexpr unsigned elementwise = bit(Form::elementwise) | bit(Form::foreach);
constexpr unsigned reduction = bit(Form::reduction);
constexpr unsigned over_rows = reduction | bit(Form::row);
constexpr unsigned promoting = elementwise | over_rows;
constexpr unsigned general = bit(Form::general);
constexpr unsigned every = promoting | general;
constexpr unsigned graphs = bit(Form::graph);

class ClauseReader {
 public:
  ClauseReader(Scanner& scanner, Declaration& declaration) : in_(scanner), op_(declaration) {}

  void read() {
    in_.rest();
    const Scanner start = in_;
    std::string name(in_.word("a clause"));
    if (in_.accept("::")) name += fmt::format("::{}", in_.word("a clause"));
    std::vector<std::string_view> allowed;
    for (const Clause& clause : clauses()) {
      const bool suits = (clause.forms & bit(op_.form)) != 0;
      if (suits && clause.name == name) return clause.read(*this);
      if (suits && !clause.name.starts_with("detail::")) allowed.push_back(clause.name);
    }
    if (std::ranges::count(clauses(), name, &Clause::name) != 0) {
      start.error(
          fmt::format("this form has no clause '{}'; it has {}", name, fmt::join(allowed, ", ")));
    }
    start.error(fmt::format("unknown clause '{}'{}", name, suggestion(name, allowed)));
  }

 private:
  using Self = ClauseReader;
  struct Clause {
    std::string_view name;
    unsigned forms;
    void (*read)(Self&);
  };

  /// Those in `detail` give built-ins some quirk of PyTorch's. They are not public, and may change.
  static std::span<const Clause> clauses() {
    using Fit = ShapedTensor::Fit;
    static constexpr auto all = std::to_array<Clause>({
        {"to_float", promoting, [](Self& r) { r.op_.to_float = true; }},
        {"to_long", over_rows, [](Self& r) { r.op_.to_long = true; }},
        {"exact_out", promoting, [](Self& r) { r.op_.exact_out = true; }},
        {"detail::any_out", promoting, [](Self& r) { r.op_.any_out = true; }},
        {"detail::verbatim", elementwise, [](Self& r) { r.op_.verbatim = true; }},
        {"indexed", reduction | bit(Form::elementwise), [](Self& r) { r.op_.indexed = true; }},
        {"nonempty", reduction, [](Self& r) { r.op_.nonempty = true; }},
        {"detail::exact_dims", reduction, [](Self& r) { r.op_.exact_dims = true; }},
        {"dtypes", promoting, [](Self& r) { r.read_allowed_dtypes(); }},
        {"unpromoted", promoting, [](Self& r) { r.read_operands(r.op_.unpromoted); }},
        {"wrap", promoting, [](Self& r) { r.read_operands(r.op_.wrap); }},
        {"checked", promoting, [](Self& r) { r.read_operands(r.op_.checked); }},
        {"precise", promoting, [](Self& r) { r.read_operands(r.op_.precise); }},
        {"detail::sized_as", promoting,
         [](Self& r) { r.items([&] { r.op_.sized_as = r.tensor_name(); }); }},
        {"trailing", bit(Form::row), [](Self& r) { r.read_trailing(); }},
        {"joined", bit(Form::foreach),
         [](Self& r) {
           r.items([&] { r.op_.joined = r.name_of(ParameterType::integer, "a required int"); });
         }},
        {"body", promoting,
         [](Self& r) { r.items([&] { r.op_.body = r.in_.word("the name of a function"); }); }},
        {"body", general, [](Self& r) { r.read_step(std::nullopt); }},
        {"cpu", general, [](Self& r) { r.read_step(DeviceType::cpu); }},
        {"cuda", general, [](Self& r) { r.read_step(DeviceType::cuda); }},
        {"triton", general,
         [](Self& r) {
           r.read_step(DeviceType::cuda);
           r.step().is_triton = true;
         }},
        {"over", general, [](Self& r) { r.read_over(); }},
        {"grid", general, [](Self& r) { r.read_geometry(r.step_on(DeviceType::cuda).grid); }},
        {"block", general, [](Self& r) { r.read_geometry(r.step_on(DeviceType::cuda).block); }},
        {"shared", general,
         [](Self& r) { r.step_on(DeviceType::cuda).shared_bytes = r.one_size(); }},
        {"when", general, [](Self& r) { r.step().when = r.one_size(); }},
        {"cost", general, [](Self& r) { r.step().cost = r.one_size(); }},
        {"serial", general, [](Self& r) { r.step_on(DeviceType::cpu).is_serial = true; }},
        {"detail::copies", general, [](Self& r) { r.step().copies = true; }},
        {"detail::cublas", general, [](Self& r) { r.read_factors(); }},
        {"constant", general, [](Self& r) { r.items([&] { r.read_constant(); }); }},
        {"tune", general, [](Self& r) { r.items([&] { r.read_tunable(); }); }},
        {"scratch", general, [](Self& r) { r.items([&] { r.read_scratch(); }); }},
        {"pointers", general, [](Self& r) { r.items([&] { r.shaped().is_pointer = true; }); }},
        {"broadcast", general, [](Self& r) { r.read_fit(Fit::broadcast); }},
        {"expand", general, [](Self& r) { r.read_fit(Fit::expand); }},
        {"narrow", general, [](Self& r) { r.read_fit(Fit::narrow); }},
        {"in_place", general, [](Self& r) { r.items([&] { r.op_.in_place = r.tensor_name(); }); }},
        {"epilogue", general, [](Self& r) { r.op_.takes_epilogue = true; }},
        {"weights", graphs, [](Self& r) { r.read_weights(); }},
        {"detail::uses", graphs, [](Self& r) { r.items([&] { r.read_use(); }); }},
        {"check", every, [](Self& r) { r.read_check(); }},
        {"fails", every, [](Self& r) { r.items([&] { r.op_.errors.push_back(r.in_.quoted()); }); }},
        {"revision", every, [](Self& r) { r.items([&] { r.op_.revision = r.in_.integer(); }); }},
        {"options", every, [](Self& r) { r.items([&] { r.read_option(r.in_.quoted()); }); }},
    });
    return all;
  }

  void items(const std::function<void()>& read_item) {
    in_.expect("(");
    in_.items_until(")", read_item);
  }

  std::string parameter_name(const std::function<bool(const Parameter&)>& suits,
                             std::string_view kind) {
    std::string name(in_.word("the name of a parameter"));
    const Parameter* parameter = op_.parameter(name);
    if (parameter == nullptr || !suits(*parameter)) {
      in_.error(fmt::format("{} is not {} parameter", name, kind));
    }
    return name;
  }
  std::string name_of(ParameterType type, std::string_view kind) {
    return parameter_name(
        [&](const Parameter& each) { return each.type == type && !each.optional; }, kind);
  }
  std::string tensor_name() { return parameter_name(&Parameter::takes_tensors, "a Tensor"); }

  void read_operands(std::vector<std::string>& names) {
    const auto is_operand = [](const Parameter& each) {
      return each.takes_tensors() || each.takes_run_time_number();
    };
    items([&] { names.push_back(parameter_name(is_operand, "a Tensor or Scalar")); });
  }

  void read_allowed_dtypes() {
    in_.expect("(");
    op_.dtypes = read_dtypes(in_, ",", ")");
  }

  void read_trailing() {
    items([&] {
      op_.trailing.push_back(op_.trailing.empty()
                                 ? name_of(ParameterType::integer_list, "a required int[]")
                                 : tensor_name());
    });
  }

  void read_option(const std::string& option) {
    if (option.size() > 2 && option.starts_with("-D")) {
      // It becomes a line of source, which must not run on into the next.
      if (!is_word_start(option[2]) || option.find_first_of("\r\n") != std::string::npos ||
          trim(option).ends_with('\\')) {
        in_.error("-D takes a name, and a value of one line that does not end in a backslash");
      }
      op_.definitions.push_back(option.substr(2));
    } else if (option.size() > 2 && option.starts_with("-I")) {
      op_.include_folders.push_back(option.substr(2));
    } else if (option == "-ffast-math") {
      op_.fast_math = true;
    } else {
      in_.error(fmt::format(
          "unknown option '{}'; the options are -DNAME[=VALUE], -IFOLDER and -ffast-math",
          printable(option)));
    }
  }

  Expr size() { return read_size(in_, names_in_sizes(op_)); }
  Expr one_size() {
    in_.expect("(");
    Expr value = size();
    in_.expect(")");
    return value;
  }

  void read_check() {
    in_.expect("(");
    Expr condition = untuned_size();
    in_.expect(",");
    op_.checks.push_back({std::move(condition), in_.quoted()});
    in_.expect(")");
  }

  void read_weights() {
    in_.expect("(");
    op_.weights_file = in_.quoted();
    if (in_.accept(",")) op_.weights_digest = in_.quoted();
    in_.expect(")");
  }

  void read_use() {
    const std::string name(in_.word("the name of a built-in"));
    in_.expect("=");
    op_.built_ins[name] = in_.integer();
  }

  void read_step(std::optional<DeviceType> only_on) {
    in_.expect("(");
    const std::string_view rest = in_.rest();
    std::size_t length = 0;
    for (int depth = 0; length < rest.size() && (depth > 0 || rest[length] != ')');) {
      const std::string_view token = first_token(rest.substr(length)).text;
      depth += (token == "(" ? 1 : 0) - (token == ")" ? 1 : 0);
      length += token.size();
    }
    const std::string_view call = rest.substr(0, length);
    if (call.find('(') == std::string_view::npos) in_.expected("a call, such as f(out, a, i)");
    in_.skip(length);
    in_.expect(")");
    op_.steps.push_back({.only_on = only_on, .call = std::string(call)});
  }

  Step& step() {
    if (op_.steps.empty()) in_.error("this clause must follow body(...), cpu(...) or cuda(...)");
    return op_.steps.back();
  }
  Step& step_on(DeviceType device) {
    if (step().only_on != device) {
      in_.error(fmt::format("this clause must follow {}(...)",
                            device == DeviceType::cuda ? "cuda" : "cpu"));
    }
    return step();
  }

  void read_factors() {
    Step::Factors& factors = step_on(DeviceType::cuda).cublas.emplace(Step::Factors{});
    const auto matrices = [&] {
      const ShapedTensor& tensor = shaped();
      const Parameter* parameter = op_.parameter(tensor.name);
      if (tensor.axes.size() != 3 || parameter == nullptr || parameter->optional ||
          parameter->type != ParameterType::tensor || op_.results.size() != 1 ||
          op_.results.front().axes.size() != 3)
        in_.error("the factors and the one result must be tensors with three axes");
      return tensor.name;
    };
    in_.expect("(");
    factors.left = matrices();
    in_.expect(",");
    factors.is_right_transposed = in_.accept("transposed");
    factors.right = matrices();
    in_.expect(")");
  }

  void read_over() {
    step().has_points = true;
    items([&] {
      std::string index(in_.word("the name of an index"));
      if (op_.parameter(index) != nullptr || std::ranges::count(names_in_sizes(op_), index) != 0) {
        in_.error(fmt::format("{} is taken; name the index, as in over(i < {})", index, index));
      }
      in_.expect("<");
      step().over.emplace_back(std::move(index), size());
    });
  }

  void read_geometry(std::vector<Expr>& sizes) {
    // As in Python, a Triton grid may name the kernel's own constants.
    Names names = names_in_sizes(op_);
    if (step().is_triton) {
      WordSet words;
      add_words(in_.rest(), words);
      names.insert(names.end(), words.begin(), words.end());
    }
    items([&] { sizes.push_back(read_size(in_, names)); });
    if (sizes.empty() || sizes.size() > 3) in_.error("a grid or a block has one to three sizes");
  }

  void read_constant() {
    op_.constants.push_back(untuned_size().symbol_name());
    if (op_.constants.back().empty()) in_.error("constant takes the names of sizes");
  }

  void read_tunable() {
    const std::string name(in_.word("the name of a constant"));
    if (op_.parameter(name) != nullptr || std::ranges::count(names_in_sizes(op_), name) != 0) {
      in_.error(name + " is taken");
    }
    in_.expect("=");
    std::vector<std::int64_t>& values = op_.tunables[name];
    do {
      values.push_back(in_.integer());
    } while (in_.accept("|"));
    std::size_t combinations = 1;
    for (const auto& each : op_.tunables) combinations *= each.second.size();
    limits::tuned_combinations.check(combinations);
  }

  /// For what a call sees, which must be the same whatever `tune` chooses.
  Expr untuned_size() {
    Names names = names_in_sizes(op_);
    std::erase_if(names, [&](const std::string& name) { return op_.tunables.contains(name); });
    return read_size(in_, names);
  }

  void read_scratch() {
    ShapedTensor tensor = read_made_tensor(in_, op_);
    tensor.name = in_.word("the name of the scratch tensor");
    op_.scratch.push_back(std::move(tensor));
  }

  ShapedTensor& shaped() {
    const std::string_view name = in_.word("the name of a tensor");
    for (auto* tensors : {&op_.inputs, &op_.results, &op_.scratch}) {
      const auto found = std::ranges::find(*tensors, name, &ShapedTensor::name);
      if (found != tensors->end()) return *found;
    }
    in_.error(fmt::format("{} is not one of the op's tensors", name));
  }

  void read_fit(ShapedTensor::Fit fit) {
    items([&] {
      const std::string name = tensor_name();
      if (op_.parameter(name)->is_written) in_.error(name + " is written, so must have its sizes");
      std::ranges::find(op_.inputs, name, &ShapedTensor::name)->fit = fit;
    });
  }

  Scanner& in_;
  Declaration& op_;
};

}  // namespace

void read_clause(Scanner& in, Declaration& declaration) { ClauseReader(in, declaration).read(); }

DTypeSet read_dtypes(Scanner& in, std::string_view separator, std::string_view close) {
  DTypeSet set;
  do {
    set |= DTypeSet::named(in.word("a dtype, or one of int, float and complex"));
  } while (in.accept(separator));
  in.expect(close);
  return set;
}

}  // namespace kernary
