#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cache/guard/schema.h"
#include "cache/recipe/recipe.h"

namespace kernary {

struct GraphBody;
class TritonCompiler;

/// A tensor of a general op, such as `T[*B, M, K] a`.
struct ShapedTensor {
  struct Axis {
    enum class Kind : std::uint8_t {
      single,   ///< `M`
      group,    ///< `*B`: any number of dimensions, seen as one.
      lacking,  ///< `B=1`: no dimension, seen as one of size 1.
      formula,  ///< `3` or `K/2`
    };
    Kind kind = Kind::single;
    Expr size;       ///< Its name as a symbol, unless it is a formula.
    std::string at;  ///< The parameter after `@`, which says where it is.
  };
  /// How its sizes may differ from others of the same name.
  enum class Fit : std::uint8_t { exact, broadcast, expand, narrow };

  std::string name;
  std::string type;  ///< A dtype, a type variable, or "Tensor" for any.
  std::vector<Axis> axes;
  Fit fit = Fit::exact;
  bool is_pointer = false;
};

/// One launch of a general op.
struct Step {
  /// Two batches of matrices.
  struct Factors {
    std::string left;
    std::string right;
    bool is_right_transposed = false;
    bool has_epilogue = false;
  };

  std::optional<DeviceType> only_on;
  std::string call;                                ///< C++, unless `is_triton`.
  std::vector<std::pair<std::string, Expr>> over;  ///< Each index and its extent, outermost first.
  std::vector<Expr> grid;                          ///< In place of `over`.
  std::vector<Expr> block;
  Expr shared_bytes;
  std::int64_t least_blocks = 0;  ///< From the `__launch_bounds__` of its function, if any.
  Expr when = 1;
  Expr cost = 1;
  bool has_points = false;  ///< Whether `over` is given, which for one point has no index.
  bool is_serial = false;
  bool is_triton = false;
  /// It only copies along its last index, so on a GPU that index can stand for 16 bytes.
  bool copies = false;
  /// It finishes `sums`, cuBLAS's product of these. The later steps run only without cuBLAS.
  std::optional<Factors> cublas;

  /// The name before the call's parenthesis.
  [[nodiscard]] std::string function() const;
};

/// What one `#pragma kernary` line says: one overload of an op. docs/kernels.md has the grammar.
struct Declaration {
  enum class Form : std::uint8_t { elementwise, reduction, row, general, foreach, graph };

  /// The result has the dtype that the op computes in.
  struct Computed {};
  /// As `Computed`, but f32 for c64 and f64 for c128.
  struct RealPart {};
  /// The result has the dtype that this parameter names or has, or is as `Computed` if that is
  /// none.
  struct FromParameter {
    std::string name;
  };

  std::string text;            ///< As written after `#pragma kernary`, with `ditto` spelt out.
  std::size_t clauses_at = 0;  ///< In `text`.
  std::size_t line = 0;        ///< In its file. 0 if it is from a bundle.
  Form form = Form::elementwise;
  std::string name;
  Schema schema;  ///< Ends with `out`, unless the op has no result.
  using ResultType = std::variant<Computed, RealPart, DType, FromParameter>;
  /// One for each result of a scalar body. Only an elementwise or a row op may have several.
  std::vector<ResultType> result_types = {Computed()};

  // The clauses.
  std::string body;
  DTypeSet dtypes = DTypeSet::named("any");
  std::optional<DType> computed;  ///< Set by fusion, in place of promotion.
  bool to_float = false;
  bool to_long = false;
  bool exact_out = false;
  bool any_out = false;   ///< `out` may be of a lower kind than the result.
  bool verbatim = false;  ///< If all tensors are f16, or all bf16, the body may get their bits.
  bool indexed = false;
  bool nonempty = false;
  bool exact_dims = false;  ///< An empty `dim` reduces nothing.
  std::vector<std::string> unpromoted;
  std::vector<std::string> wrap;
  std::vector<std::string> precise;
  std::vector<std::string> checked;  ///< A number given for one must fit the call's dtype.
  std::vector<std::string> trailing;
  std::string sized_as;  ///< The other tensors must broadcast to this one.
  std::string joined;
  std::vector<Recipe::Check> checks;
  std::vector<std::string> errors;
  std::int64_t revision = 1;

  // Only for the general form.
  std::vector<ShapedTensor> inputs;
  std::vector<ShapedTensor> results;
  std::vector<ShapedTensor> scratch;
  std::vector<Step> steps;
  std::vector<std::string> constants;
  std::vector<std::pair<std::string, Expr>> named_sizes;  ///< From `NAME := formula` in a shape.
  /// Constants whose values `tune` may choose. The first value is the usual one.
  std::map<std::string, std::vector<std::int64_t>> tunables;
  std::string in_place;
  /// Each element of the result is assigned once and never read, so later ops can be fused in.
  bool takes_epilogue = false;
  /// Parameters that fusion adds, which have the result's shape.
  std::vector<ShapedTensor> epilogue_tensors;
  /// Set if its launches are Triton's, and its kernel file is loaded.
  std::shared_ptr<TritonCompiler> triton;

  // Only for a graph, whose `inputs` are checked when it is planned, and whose `results` are names.
  std::shared_ptr<const GraphBody> graph;  ///< Null if it is from a bundle.
  std::string weights_file;
  std::string weights_digest;                     ///< Empty unless it is stated.
  std::map<std::string, std::int64_t> built_ins;  ///< The revision of each one that it calls.

  // From `options(...)`.
  std::vector<std::string> definitions;  ///< "NAME" or "NAME=VALUE".
  std::vector<std::string> include_folders;
  bool fast_math = false;

  [[nodiscard]] bool launches_triton() const { return !steps.empty() && steps.front().is_triton; }
  /// Without `out`.
  [[nodiscard]] std::span<const Parameter> parameters() const;
  /// Null if there is none.
  [[nodiscard]] const Parameter* parameter(std::string_view wanted) const;
  /// False if the op only changes its arguments.
  [[nodiscard]] bool has_result() const {
    return !schema.empty() && schema.back().name == out_name;
  }
  /// Whether its results, and so its `out`, are a list.
  [[nodiscard]] bool returns_list() const {
    return has_result() && schema.back().type == ParameterType::tensor_list;
  }
};

/// Throws with the column of a mistake. `previous` is the one whose clauses `ditto` repeats.
Declaration parse_declaration(std::string_view text, const Declaration* previous = nullptr);

}  // namespace kernary
