#pragma once

#include <optional>
#include <span>

#include "compiler/graph/graph.h"
#include "compiler/plan/layout.h"

// Other ways to see a tensor's elements. None checks its arguments.

namespace kernary {

/// Dimension i of the result is dimension `dims[i]` of the tensor.
GraphTensor permuted(const GraphTensor& tensor, std::span<const std::size_t> dims);

/// Broadcast to these sizes.
GraphTensor expanded(const GraphTensor& tensor, std::span<const Product> sizes);

/// With other sizes and the same row-major order. Nothing if no strides are known to give that.
std::optional<GraphTensor> reshaped(const GraphTensor& tensor, std::span<const Product> sizes,
                                    SizeTable& table);

bool is_contiguous(const TensorPattern& tensor);
/// Whether it has each element of a temporary buffer just once.
bool covers_buffer(const GraphTensor& tensor, Graph& graph);
/// Whether two tensors have the same element at every index.
bool is_same_view(const GraphTensor& a, const GraphTensor& b);

}  // namespace kernary
