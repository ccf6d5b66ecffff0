#pragma once

#include <kernary/dtype.h>

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cache/recipe/expr.h"

namespace kernary {

/// How to run a call that matches a guard, as data. docs/formats.md gives the stored form.
struct Recipe {
  struct Output {
    DType dtype = DType::f32;
    std::vector<Expr> sizes;
    std::vector<Expr> strides;
    std::string argument;    ///< The argument that receives it. Empty if the runtime allocates it.
    std::int64_t index = 0;  ///< Its place in that argument, if that is a list.
    std::string may_be;      ///< An input that it may be exactly, although not `in_place`.
    friend bool operator==(const Output&, const Output&) = default;
  };

  /// A value that can change from one call to the next, while the metadata stays the same.
  struct Operand {
    enum class Source : std::uint8_t {
      tensor,     ///< The address of `argument`, or of its item `index` if it is a list.
      output,     ///< The address of output `index`.
      integer,    ///< The number `argument` as an i64, which must be from `min` to `max`.
      real,       ///< The number `argument` as an f64.
      element,    ///< The 8-byte `word` of the one element of such a tensor on the CPU.
      workspace,  ///< The address of the scratch memory.
      constant,   ///< `index` itself.
      weights,    ///< The address of the first byte of the recipe's weights file.
      status,     ///< The address of an i32 that the kernel sets to n to raise `errors[n - 1]`.
    };
    Source source = Source::tensor;
    std::string argument{};
    std::int64_t index = 0;
    std::int64_t min = std::numeric_limits<std::int64_t>::min();
    std::int64_t max = std::numeric_limits<std::int64_t>::max();
    std::int64_t word = 0;
    Expr offset{};  ///< Bytes to add to an address.
    /// For `real`: the largest magnitude that a finite value may have.
    double limit = std::numeric_limits<double>::infinity();
    /// For `status`: added to the kernel's n, since a graph's launches share one list of `errors`.
    std::int64_t first_error = 0;
    friend bool operator==(const Operand&, const Operand&) = default;
  };

  /// A CPU launch: so many units of work, of which a thread should get `grain` at least.
  struct Range {
    Expr units;
    Expr grain;
    friend bool operator==(const Range&, const Range&) = default;
  };

  /// A GPU launch.
  struct Grid {
    /// Operands and integers together: the 4 KB of parameters that every driver allows.
    static constexpr std::size_t most_words = 512;

    std::array<Expr, 3> blocks;
    std::array<Expr, 3> threads;
    Expr shared_bytes;
    friend bool operator==(const Grid&, const Grid&) = default;
  };

  /// Work for cuBLAS in place of a function. The operands are the left factor, the right one and
  /// the result. The integers are the batches, rows, columns and depth, and then each operand's
  /// strides along the batch, the rows and the columns.
  struct MatrixProduct {
    static constexpr std::size_t operand_count = 3;
    static constexpr std::size_t integer_count = 13;
    static bool takes(DType dtype) {
      return dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16;
    }

    DType factors;
    DType result;  ///< That of the factors, or f32.
    friend bool operator==(const MatrixProduct&, const MatrixProduct&) = default;
  };

  struct Launch {
    std::string function;
    Expr condition = 1;  ///< The launch is skipped if this is 0.
    std::vector<Operand> operands;
    std::vector<Expr> integers;
    std::variant<Range, Grid> geometry;
    std::size_t artifact = 0;  ///< Which of its entry's artifacts has the function.
    /// For a CUDA function with separate parameters: the bytes of each operand, then of each
    /// integer. A 4-byte `real` is an f32. Empty if it takes one struct of 8-byte words.
    std::vector<std::uint8_t> parameter_bytes;
    /// Takes the place of `function` unless every address is a multiple of 16. Empty if none need.
    std::string unaligned_function;
    /// It is skipped if there is no cuBLAS, or if that cannot take the call.
    std::optional<MatrixProduct> product;
    /// If set, it is skipped unless this is whether the last `product` ran.
    std::optional<bool> if_product;
    friend bool operator==(const Launch&, const Launch&) = default;
  };

  /// What a call's sizes must satisfy beyond the guard. One that does not is an error.
  struct Check {
    Expr condition;
    std::string message;
    friend bool operator==(const Check&, const Check&) = default;
  };

  std::vector<Check> checks;
  std::vector<Output> outputs;
  Expr workspace_bytes;
  std::string weights;  ///< The key of the weights that its launches read. Empty if none.
  std::vector<Launch> launches;
  std::vector<std::string> errors;
  /// Whether an output may be the very elements of an input, which in lists must have its index.
  bool in_place = false;

  friend bool operator==(const Recipe&, const Recipe&) = default;
};

/// Calls `change` on each expression.
void change_expressions(Recipe& recipe, const std::function<void(Expr&)>& change);

std::string to_json(const Recipe& recipe);
/// Throws if the text is malformed, or uses a version or a name that this release does not know.
Recipe parse_recipe(std::string_view json);

}  // namespace kernary
