#include "compiler/graph/views.h"

#include <vector>

namespace kernary {
namespace {

/// Dimensions that follow one another in memory, seen as one.
struct Run {
  Product size;
  Product stride;
};

/// Innermost first.
std::vector<Run> runs_of(const TensorPattern& tensor, SizeTable& table) {
  std::vector<Run> runs;
  for (const std::size_t dim : row_major(tensor.sizes.size())) {
    if (tensor.sizes[dim] == 1) continue;
    if (!runs.empty() && table.equal(tensor.strides[dim], runs.back().stride * runs.back().size)) {
      runs.back().size = runs.back().size * tensor.sizes[dim];
    } else {
      runs.push_back({tensor.sizes[dim], tensor.strides[dim]});
    }
  }
  return runs;
}

}  // namespace

GraphTensor permuted(const GraphTensor& tensor, std::span<const std::size_t> dims) {
  GraphTensor view = tensor;
  for (std::size_t dim = 0; dim < dims.size(); ++dim) {
    view.sizes[dim] = tensor.sizes[dims[dim]];
    view.strides[dim] = tensor.strides[dims[dim]];
  }
  return view;
}

GraphTensor expanded(const GraphTensor& tensor, std::span<const Product> sizes) {
  GraphTensor view = tensor;
  view.strides = broadcast_strides({tensor.sizes, tensor.strides}, sizes);
  view.sizes.assign(sizes.begin(), sizes.end());
  return view;
}

std::optional<GraphTensor> reshaped(const GraphTensor& tensor, std::span<const Product> sizes,
                                    SizeTable& table) {
  GraphTensor view = tensor;
  view.sizes.assign(sizes.begin(), sizes.end());
  view.strides = contiguous_strides(sizes);
  if (product_of(sizes) == 0) return view;
  const std::vector<Run> runs = runs_of(tensor, table);
  std::size_t dim = sizes.size();
  for (const Run& run : runs) {
    // The last run takes all that is left, because the counts of elements are equal.
    const bool is_last = &run == &runs.back();
    Product taken = 1;
    while (dim > 0 && (is_last || !table.equal(taken, run.size))) {
      view.strides[--dim] = run.stride * taken;
      taken = taken * sizes[dim];
    }
    if (!is_last && !table.equal(taken, run.size)) return std::nullopt;
  }
  return view;
}

bool is_contiguous(const TensorPattern& tensor) {
  return is_dense_in({tensor.sizes, tensor.strides}, row_major(tensor.sizes.size()));
}

bool covers_buffer(const GraphTensor& tensor, Graph& graph) {
  const Product bytes = product_of(tensor.sizes) * static_cast<std::int64_t>(size_of(tensor.dtype));
  return tensor.offset == 0 && graph.sizes.equal(bytes, graph.buffers[tensor.buffer].bytes) &&
         is_dense_in({tensor.sizes, tensor.strides}, memory_order(tensor.strides));
}

bool is_same_view(const GraphTensor& a, const GraphTensor& b) {
  if (a.buffer != b.buffer || a.offset != b.offset || a.sizes != b.sizes) return false;
  for (std::size_t dim = 0; dim < a.sizes.size(); ++dim) {
    if (a.sizes[dim] != 1 && a.strides[dim] != b.strides[dim]) return false;
  }
  return true;
}

}  // namespace kernary
