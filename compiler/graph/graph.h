#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "cache/guard/guard.h"
#include "compiler/frontend/declaration.h"
#include "compiler/frontend/sources.h"
#include "compiler/graph/sizes.h"

// A graph, worked out for one guard: calls of ordinary ops on views of buffers.

namespace kernary {

/// A block of memory.
struct Buffer {
  enum class Kind : std::uint8_t { argument, result, weights, temporary };

  Kind kind = Kind::temporary;
  std::string argument;    ///< Its name, if it is one.
  std::int64_t index = 0;  ///< In its list, among the results, or among the weights.
  Product bytes = 0;       ///< Of a temporary.
};

/// A view of a buffer. Views cost nothing at run time: they only change strides and offsets.
struct GraphTensor : TensorPattern {
  std::size_t buffer = 0;
  Expr offset;  ///< In elements, and in normal form.
  bool is_writable = false;
};

/// A number that the graph's caller gives at run time.
struct GraphScalar {
  Kind kind = Kind::integer;
  Recipe::Operand source;  ///< Has its name, and any limits on its value.
};

/// What a name in a graph stands for. A `Value` is a constant, or a size.
struct GraphValue : std::variant<Value, GraphTensor, GraphScalar, std::vector<GraphValue>> {
  using variant::variant;

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(this);
  }
};

/// One call: of an op as the graph names it, or of one that fusion has composed.
struct Node {
  struct Access {
    std::string argument;
    std::int64_t item = 0;  ///< In that argument, if it is a list.
    GraphTensor tensor;
    bool is_written = false;
  };

  std::shared_ptr<const Declaration> declaration;
  std::shared_ptr<const Sources> sources;
  Guard call;  ///< Bound, with every result given as `out`.
  std::vector<Access> accesses;
  /// What stands for each run-time number: a `GraphScalar`, a `Number` or a `SymbolicSize`.
  std::map<std::string, GraphValue> numbers;
  std::string place;  ///< "FILE:LINE", for messages.

  [[nodiscard]] const Access& access(std::string_view argument, std::int64_t item = 0) const;
};

/// A tensor of a weights file, as kernels read it.
struct WeightUse {
  /// The part of the tensor to pack into panels. Its first dimension is that of the features.
  struct Panels {
    std::vector<std::int64_t> sizes;
    std::vector<std::int64_t> strides;
    std::int64_t offset;
    /// Whether it has 3x3 filters, to be stored as `winograd_conv2d` takes them.
    bool is_winograd;
    friend bool operator==(const Panels&, const Panels&) = default;
  };

  std::shared_ptr<const class Safetensors> file;
  std::string file_digest;
  std::string name;
  std::optional<Panels> panels;  ///< None if it is read as it was saved.
};

struct Graph {
  SizeTable sizes;
  std::vector<Buffer> buffers;
  std::vector<WeightUse> weights;
  std::vector<Node> nodes;  ///< In the order in which they run.
};

/// A graph whose nodes have been fused.
struct GraphPlan : Graph {};

}  // namespace kernary
